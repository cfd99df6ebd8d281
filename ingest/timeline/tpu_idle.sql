-- What idle.sql needs of a TPU, on the clock of the earliest plane. Runs after steps.sql.

CREATE TABLE places AS
SELECT *, min(origin_ns) OVER () AS common_ns, (origin_ns::HUGEINT - common_ns) * 1000 AS shift_ps
FROM (SELECT DISTINCT plane, origin_ns FROM step_marks);

CREATE VIEW typical_steps AS
SELECT plane, device, step_id, start_ps + shift_ps AS start_ps, end_ps + shift_ps AS end_ps, next_ps + shift_ps AS next_ps
FROM step_marks JOIN places USING (plane)
WHERE counted AND program_id = (SELECT program_id FROM step_marks WHERE counted GROUP BY ALL ORDER BY sum(length_ps) DESC, program_id LIMIT 1);

CREATE TABLE idle_gaps AS
SELECT plane, start_ps + length_ps + shift_ps AS at_ps,
    lead(start_ps) OVER (PARTITION BY plane ORDER BY start_ps) - start_ps - length_ps AS idle_ps
FROM merged('op_intervals') JOIN places USING (plane) QUALIFY idle_ps > 0;
