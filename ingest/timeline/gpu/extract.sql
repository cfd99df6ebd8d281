-- A file's GPU events and host spans, in a form that outlasts its row numbers. They wait for the
-- HLO (reduce.py). Runs after events.sql and labels.sql.

CREATE TABLE described AS
WITH stated AS (
    SELECT owner AS event,
        any_value(text) FILTER (name = 'hlo_op') AS op,
        any_value(text) FILTER (name = 'hlo_module') AS module,
        any_value(text) FILTER (name = 'program_id') AS program_id,
        any_value(text) FILTER (name = 'tf_op') AS tf_op,
        any_value(text) FILTER (name = 'level 0') AS annotation,
        any_value(text) FILTER (name IN ('kernel_details', 'memcpy_details')) AS details,
        any_value(try_cast(text AS BIGINT)) FILTER (name = 'correlation_id') AS correlation,
        any_value(try_cast(text AS BIGINT)) FILTER (name = 'step_num') AS step
    FROM named('event_stats') GROUP BY owner
)
SELECT e.plane, e.line, e.line_name, e.platform, e.event_type, e.start_ps, e.stated_length_ps AS length_ps,
    s.op, s.module, coalesce(s.program_id, s.module) AS program_id, s.details, s.correlation, s.step,
    if(s.op IS NULL, coalesce(s.tf_op, s.annotation), NULL) AS scope
FROM timed e LEFT JOIN stated s USING (event) WHERE e.platform IN ('gpu', 'cpu');

CREATE VIEW named_events AS
-- A kernel that names only the loop or the branch around it is tied to its op as a graph's is.
SELECT e.* REPLACE (if(
    regexp_matches(e.op, '^(while|conditional|cond|call)([._]\d+)*$') AND NOT regexp_matches(t.name, 'D2H|copyBuffer'),
    'command_buffer:' || e.op, e.op
) AS op), coalesce(t.name, '') AS name, p.name AS device, o.origin_ns
FROM described e LEFT JOIN event_types t USING (event_type) JOIN planes p ON p.plane = e.plane
JOIN (SELECT plane, min(timestamp_ns) AS origin_ns FROM lines GROUP BY plane) o ON o.plane = e.plane;

-- XProf adds lines that cover the streams' time again.
CREATE VIEW stream_events AS
SELECT *, hash(name, op, module, program_id, scope, details) AS kind FROM named_events
WHERE platform = 'gpu' AND (starts_with(line_name, 'Stream') OR op IS NOT NULL)
    AND NOT regexp_matches(line_name, '^(XLA|Framework|TensorFlow) ');

CREATE VIEW gpu_planes AS
SELECT p.name AS device, min(l.timestamp_ns) AS origin_ns, any_value(s.number) AS sm_count
FROM planes p JOIN lines l USING (plane)
LEFT JOIN (FROM named('plane_stats') WHERE name = 'core_count') s ON s.owner = p.plane
WHERE platform_of(p.name) = 'gpu' GROUP BY ALL;

CREATE VIEW gpu_kinds AS
SELECT DISTINCT kind, name AS kernel, op, module, program_id, scope, details FROM stream_events;

CREATE VIEW gpu_events AS
SELECT device, hash(line_name) AS stream, kind, start_ps, length_ps, correlation FROM stream_events;

CREATE VIEW gpu_steps AS
SELECT device, name, start_ps, length_ps FROM named_events WHERE platform = 'gpu' AND line_name = 'Steps';

CREATE VIEW host_events AS
SELECT hash(e.device, e.line_name, l.line_id) AS thread, e.name, e.origin_ns, e.start_ps, e.length_ps, e.correlation, e.step
FROM named_events e JOIN lines l USING (line)
WHERE e.platform = 'cpu' AND (e.length_ps > 0 OR e.correlation IS NOT NULL);
