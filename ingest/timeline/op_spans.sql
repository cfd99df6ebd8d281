-- When each op ran, in one execution of each program on each device. Runs after executions.sql.

-- The nearest to the median, but not the last if there is another: no gap follows that one.
CREATE TABLE shown_executions AS
SELECT plane, device, program_id, execution, start_ps, end_ps
FROM (
    SELECT *, abs(length_ps - median(length_ps) OVER runs) AS off_ps, number = max(number) OVER runs AS is_last
    FROM executions WHERE counted WINDOW runs AS (PARTITION BY program)
) QUALIFY row_number() OVER (PARTITION BY program ORDER BY is_last, off_ps, number) = 1;

CREATE VIEW shown_lines AS
SELECT l.line, x.start_ps - l.origin_ps AS from_ps, x.end_ps - l.origin_ps AS until_ps
FROM timed_lines l JOIN shown_executions x USING (plane) WHERE l.name IN ('XLA Ops', 'Async XLA Ops');

CREATE VIEW tpu_ops AS
SELECT e.plane, t.label, e.start_ps, e.aligned_length_ps, e.line_name != 'XLA Ops' AS is_async
FROM timed e JOIN type_names t USING (event_type) WHERE e.platform = 'tpu' AND e.line_name IN ('XLA Ops', 'Async XLA Ops');

CREATE MACRO shown(ops) AS TABLE
SELECT x.device, x.program_id, l.name, e.start_ps / 1e3 AS start_ns, e.aligned_length_ps / 1e3 AS duration_ns, e.is_async
FROM query_table(ops) e ASOF JOIN shown_executions x ON x.plane = e.plane AND e.start_ps >= x.start_ps
JOIN labels l USING (label) WHERE e.start_ps <= x.end_ps AND coalesce(l.program_id, x.program_id) = x.program_id;
