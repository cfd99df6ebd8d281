-- The host's work on the input (host_loop.py), as steps.sql takes it.
CREATE VIEW other_intervals AS
SELECT plane, 'input' AS kind, NULL::VARCHAR AS op, NULL::VARCHAR AS program_id, start_ps, end_ps, end_ps - start_ps AS length_ps
FROM input_intervals, places;
