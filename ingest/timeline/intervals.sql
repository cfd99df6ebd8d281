-- The intervals that steps.sql works on, on the host-aligned clock. Runs after reduce.sql.

CREATE TABLE plane_origins AS SELECT plane, min(timestamp_ns)::HUGEINT AS origin_ns FROM lines GROUP BY ALL;

-- A device's `Steps` line. Where it has none, each execution of a program stands for a step.
CREATE TABLE step_marks AS
WITH marks AS (
    SELECT e.plane, e.event AS step_id, coalesce(nullif(t.display_name, ''), t.name) AS name, e.start_ps,
        e.start_ps + e.aligned_length_ps AS end_ps, e.length_ps
    FROM timed e JOIN event_types t USING (event_type)
    WHERE e.line_name = 'Steps' AND e.platform = 'tpu'
), programs AS (
    -- A step belongs to the module in it that costs most over the whole capture.
    SELECT m.step_id, arg_max(x.program_id, x.weight) AS program_id, arg_max(x.module, x.weight) AS module
    FROM (SELECT *, (sum(length_ps) OVER (PARTITION BY plane, module), length_ps) AS weight FROM executions) x
    ASOF JOIN marks m ON m.plane = x.plane AND x.start_ps + x.length_ps // 2 >= m.start_ps
    WHERE x.start_ps < m.end_ps GROUP BY ALL
), steps AS (
    SELECT m.*, p.program_id, p.module, true AS marked,
        coalesce(
            try_cast(nullif(regexp_extract(m.name, '(\d+)$', 1), '') AS BIGINT), row_number() OVER by_time
        ) AS step,
        -- The capture may begin inside the first step, and end inside the last.
        count(*) OVER (PARTITION BY m.plane) < 3
            OR (row_number() OVER by_time > 1 AND lead(m.step_id) OVER by_time IS NOT NULL) AS counted
    FROM marks m LEFT JOIN programs p USING (step_id)
    WINDOW by_time AS (PARTITION BY m.plane ORDER BY m.start_ps, m.step_id)
    UNION ALL BY NAME
    SELECT plane, execution AS step_id, start_ps, end_ps, length_ps, program_id, module, false AS marked,
        number AS step, counted
    FROM executions WHERE plane NOT IN (SELECT plane FROM marks)
), costliest AS (
    SELECT program_id FROM steps WHERE counted GROUP BY ALL ORDER BY sum(length_ps) DESC, program_id LIMIT 1
), watched AS (
    -- The host is looked at during its steps in mid-capture: 200, or fewer where they have many ops.
    SELECT step_id FROM steps
    WHERE getvariable('host_activity') AND counted AND program_id = (FROM costliest)
    QUALIFY abs(2 * row_number() OVER (PARTITION BY plane ORDER BY start_ps, step_id) - count(*) OVER (PARTITION BY plane) - 1)
        <= (SELECT least(greatest(200000 // count(*), 4), 200) FROM ops WHERE program_id = (FROM costliest))
)
SELECT s.*, p.name AS device, o.origin_ns::BIGINT AS origin_ns, s.step_id IN (FROM watched) AS is_watched,
    lead(s.start_ps) OVER (
        PARTITION BY s.plane, if(s.marked, s.module, s.program_id) ORDER BY s.start_ps, s.step_id
    ) AS next_ps
FROM steps s JOIN planes p USING (plane) JOIN plane_origins o USING (plane);

CREATE VIEW op_names AS SELECT op_id, plane, device, program_id, name, category FROM ops;

CREATE VIEW op_labels AS
SELECT plane, label, min(op_id) AS op_id FROM (SELECT plane, unnest(labels) AS label, op_id FROM ops) GROUP BY ALL;

-- Asynchronous ops from start to done, waits for other cores, and the host's work on the input.
CREATE VIEW other_intervals AS
WITH named_ops AS (
    SELECT owner AS event, any_value(text) AS op FROM named('event_stats') WHERE name = 'hlo_op' GROUP BY ALL
), host_work AS (
    SELECT e.*, t.pick AS work FROM timed e JOIN picked_types t USING (event_type)
    WHERE t.pick IN ('launch', 'fetch', 'send')
), loops AS (
    SELECT line FROM host_work GROUP BY line HAVING bool_or(work = 'launch') AND bool_or(work = 'fetch')
), input_events AS (
    -- Prefetching threads are always in `next`. Only the thread that launches the steps can stall them.
    FROM host_work
    WHERE work = 'send' OR work = 'fetch' AND (line IN (FROM loops) OR NOT EXISTS (FROM loops))
)
SELECT e.plane, 'async' AS kind, coalesce(n.op, t.name) AS op, t.program_id, e.start_ps,
    e.start_ps + e.aligned_length_ps AS end_ps, e.length_ps
FROM timed e JOIN type_names t USING (event_type) LEFT JOIN named_ops n USING (event)
WHERE e.line_name = 'Async XLA Ops' AND e.platform = 'tpu' AND e.event_type NOT IN (SELECT event_type FROM picked_types WHERE pick = 'copy')
UNION ALL
SELECT e.plane, 'barrier', NULL, NULL, e.start_ps, e.start_ps + e.aligned_length_ps, e.length_ps
FROM timed e JOIN type_names t USING (event_type)
WHERE e.line_name = 'XLA TraceMe' AND t.name = 'barrier-cores' AND e.platform = 'tpu'
UNION ALL
SELECT d.plane, 'input', NULL, NULL, (e.start_ps + (h.origin_ns - d.origin_ns) * 1000)::BIGINT AS shifted_ps,
    shifted_ps + e.aligned_length_ps, e.length_ps
FROM input_events e
JOIN plane_origins h USING (plane)
JOIN (FROM plane_origins SEMI JOIN step_marks USING (plane)) d ON abs(h.origin_ns - d.origin_ns) < 2e15;

-- The host's offsets during the watched steps, where the capture has the calls of the programs.
CREATE VIEW watched_lines AS
SELECT l.line, min(s.start_ps + s.origin_ns::HUGEINT * 1000 - h.origin_ns * 1000 - l.origin_ps)::BIGINT AS from_ps,
    max(coalesce(s.next_ps, s.end_ps) + s.origin_ns::HUGEINT * 1000 - h.origin_ns * 1000 - l.origin_ps)::BIGINT AS until_ps
FROM timed_lines l JOIN plane_origins h USING (plane), (FROM step_marks WHERE is_watched) s
WHERE l.platform = 'cpu' AND abs(s.origin_ns - h.origin_ns) < 2e15 AND EXISTS (FROM device_facts WHERE platform = 'tpu')
    AND EXISTS (FROM picked_types WHERE pick = 'launch')
GROUP BY l.line;

-- As gpu/extract.sql gives a GPU's host.
CREATE VIEW tpu_host_events AS
SELECT e.line AS thread, t.name, o.origin_ns::BIGINT AS origin_ns, e.start_ps, e.length_ps, NULL::BIGINT AS correlation, s.step
FROM timed e JOIN event_types t USING (event_type) JOIN plane_origins o ON o.plane = e.plane
LEFT JOIN (SELECT owner, min(number) AS step FROM named('event_stats') WHERE name = 'step_num' GROUP BY owner) s ON s.owner = e.event
JOIN watched_lines w USING (line) JOIN timed_lines l USING (line)
WHERE e.length_ps > 0 AND e.start_ps - l.origin_ps BETWEEN w.from_ps - e.aligned_length_ps AND w.until_ps;
