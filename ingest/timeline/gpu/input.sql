-- The host's work on the input, as steps.sql takes it. Runs after idle.sql.
CREATE VIEW other_intervals AS
SELECT plane, 'input' AS kind, NULL::VARCHAR AS op, NULL::VARCHAR AS program_id, start_ps, end_ps, end_ps - start_ps AS length_ps
FROM (SELECT activity, at_ps AS start_ps, lead(at_ps) OVER (ORDER BY at_ps) AS end_ps FROM stretches), places
WHERE activity IN ('input', 'transfer') AND end_ps IS NOT NULL;
