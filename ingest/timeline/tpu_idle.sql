-- What host_loop.sql needs of a TPU, on the clock of the earliest plane. `gaps` has the gaps between ops.

CREATE TABLE places AS
SELECT *, min(origin_ns) OVER () AS common_ns, (origin_ns::HUGEINT - common_ns) * 1000 AS shift_ps
FROM (SELECT DISTINCT plane, origin_ns FROM step_marks);

CREATE VIEW typical_steps AS
SELECT plane, device, step_id, start_ps + shift_ps AS start_ps, end_ps + shift_ps AS end_ps, next_ps + shift_ps AS next_ps
FROM step_marks JOIN places USING (plane)
WHERE is_watched;

CREATE TABLE idle_gaps AS
SELECT plane, at_ps + shift_ps AS at_ps, idle_ps FROM gaps JOIN places USING (plane);
