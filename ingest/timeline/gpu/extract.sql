-- A file's GPU events and host spans, in a form that outlasts its row numbers. They wait for the
-- HLO (reduce.py). Runs after events.sql and labels.sql.

-- Events of one `look` state the same, but for their ids. So the text is read from one of each.
CREATE TABLE described AS
WITH uses AS (
    SELECT stat_type, name = 'correlation_id' AS is_correlation, name = 'step_num' AS is_step FROM stat_types
    WHERE is_correlation OR is_step OR name IN ('hlo_op', 'hlo_module', 'program_id', 'tf_op', 'level 0', 'kernel_details', 'memcpy_details')
), stats AS (
    SELECT owner, is_correlation, is_step,
        if(is_correlation OR is_step, 0, hash(hash(s.stat_type, int_value, uint_value, ref_stat_type, text_value)) >> 16)::BIGINT AS look,
        if(is_correlation OR is_step, coalesce(
            try_cast(uint_value AS BIGINT), if(int_value >= 0, int_value, NULL), try_cast(coalesce(text_value, ref.name) AS BIGINT)
        ), NULL) AS id
    FROM event_stats s JOIN uses USING (stat_type) LEFT JOIN stat_types ref ON ref.stat_type = s.ref_stat_type
), stated AS (
    SELECT owner AS event, sum(look) AS look, max(if(is_correlation, id, NULL)) AS correlation, max(if(is_step, id, NULL)) AS step
    FROM stats GROUP BY owner
)
SELECT event, e.line, e.event_type, hash(hash(e.line, e.event_type), s.look) AS look, e.start_ps, e.stated_length_ps AS length_ps, s.correlation, s.step
FROM timed e LEFT JOIN stated s USING (event) WHERE e.platform IN ('gpu', 'cpu');

CREATE TABLE looks AS
WITH firsts AS (
    SELECT look, min(event) AS event, any_value(line) AS line, any_value(event_type) AS event_type FROM described GROUP BY look
), stated AS (
    SELECT owner AS event,
        any_value(text) FILTER (name = 'hlo_op') AS op,
        any_value(text) FILTER (name = 'hlo_module') AS module,
        any_value(text) FILTER (name = 'program_id') AS program_id,
        any_value(text) FILTER (name = 'tf_op') AS tf_op,
        any_value(text) FILTER (name = 'level 0') AS annotation,
        any_value(text) FILTER (name IN ('kernel_details', 'memcpy_details')) AS details
    FROM named('event_stats') WHERE owner IN (SELECT event FROM firsts) GROUP BY owner
), e AS (
    SELECT f.look, f.event_type, l.plane, l.line_id, l.name AS line_name, s.op, s.module, coalesce(s.program_id, s.module) AS program_id,
        s.details, if(s.op IS NULL, coalesce(s.tf_op, s.annotation), NULL) AS scope
    FROM firsts f JOIN lines l USING (line) LEFT JOIN stated s USING (event)
)
-- A kernel that names only the loop or the branch around it is tied to its op as a graph's is.
SELECT e.* REPLACE (if(
    regexp_matches(e.op, '^(while|conditional|cond|call)([._]\d+)*$') AND NOT regexp_matches(t.name, 'D2H|copyBuffer'),
    'command_buffer:' || e.op, e.op
) AS op), coalesce(t.name, '') AS name, p.name AS device, platform_of(p.name) AS platform, o.origin_ns
FROM e LEFT JOIN event_types t USING (event_type) JOIN planes p ON p.plane = e.plane
JOIN (SELECT plane, min(timestamp_ns) AS origin_ns FROM lines GROUP BY plane) o ON o.plane = e.plane;

-- XProf adds lines that cover the streams' time again.
CREATE VIEW stream_looks AS
SELECT *, hash(line_name) AS stream, hash(name, op, module, program_id, scope, details) AS kind FROM looks
WHERE platform = 'gpu' AND (starts_with(line_name, 'Stream') OR op IS NOT NULL)
    AND NOT regexp_matches(line_name, '^(XLA|Framework|TensorFlow) ');

CREATE VIEW gpu_planes AS
SELECT p.name AS device, min(l.timestamp_ns) AS origin_ns, any_value(s.number) AS sm_count
FROM planes p JOIN lines l USING (plane)
LEFT JOIN (FROM named('plane_stats') WHERE name = 'core_count') s ON s.owner = p.plane
WHERE platform_of(p.name) = 'gpu' GROUP BY ALL;

CREATE VIEW gpu_kinds AS
SELECT DISTINCT kind, name AS kernel, op, module, program_id, scope, details FROM stream_looks;

CREATE VIEW gpu_events AS
SELECT device, stream, kind, start_ps, length_ps, correlation FROM described JOIN stream_looks USING (look);

CREATE VIEW gpu_steps AS
SELECT device, name, start_ps, length_ps FROM described JOIN looks USING (look) WHERE platform = 'gpu' AND line_name = 'Steps';

CREATE VIEW host_events AS
SELECT hash(device, line_name, line_id) AS thread, name, origin_ns, start_ps, length_ps, correlation, step
FROM described JOIN looks USING (look) WHERE platform = 'cpu' AND (length_ps > 0 OR correlation IS NOT NULL);
