-- Each event's place in time. Runs after types.sql.

CREATE TABLE timed_lines AS
SELECT l.line, l.plane, l.name, platform_of(p.name) AS platform,
    l.plane IN (SELECT plane FROM lines SEMI JOIN events USING (line) WHERE name = 'XLA Modules') AS has_modules,
    list_contains(getvariable('sampled_planes'), l.plane) AS is_sampled,
    l.timestamp_ns::HUGEINT - min(l.timestamp_ns) OVER (PARTITION BY l.plane) AS origin_ns,
    -- A line that starts weeks after its plane has a clock of its own.
    if(origin_ns < 2e15, origin_ns * 1000, 0)::BIGINT AS origin_ps
FROM lines l JOIN planes p USING (plane);

CREATE VIEW timed AS
SELECT e.event, e.event_type, e.line, l.plane, e.device_offset_ps, l.name AS line_name, l.platform, l.has_modules, l.is_sampled,
    l.origin_ps + e.offset_ps AS start_ps,
    greatest(e.duration_ps, 0) AS aligned_length_ps,
    coalesce(e.device_duration_ps, e.duration_ps) AS stated_length_ps, greatest(stated_length_ps, 0) AS length_ps,
    e.self_ps, greatest(coalesce(e.occurrences, 1), 1) AS occurrences
FROM events e JOIN timed_lines l USING (line);

INSERT INTO event_facts
SELECT e.event_type, s.name, sum(cost(s.number)), count(cost(s.number)), min(s.text) FILTER (s.number IS NULL)
FROM named('event_stats') s JOIN timed e ON e.event = s.owner
WHERE (is_op_text(s.name) OR is_op_cost(s.name)) AND e.platform != 'cpu' AND e.line_name != 'Async XLA Ops' AND NOT e.is_sampled
GROUP BY ALL;

INSERT INTO event_facts
SELECT t.label, s.name, sum(s.number * e.length_ps), sum(e.length_ps::DOUBLE), NULL
FROM named('event_stats') s JOIN timed e ON e.event = s.owner JOIN type_names t USING (event_type)
WHERE is_time_scale(s.name) AND isfinite(s.number) AND e.line_name = 'XLA Ops' AND NOT e.is_sampled GROUP BY ALL;
