-- A timeline's lines, and its kinds of event and stat. Runs after counts.sql.

CREATE VIEW event_kinds AS
SELECT p.name AS plane, l.name AS line, coalesce(f.name, nullif(t.display_name, ''), t.name) AS name,
    least(sum(c.occurrences), 9e18)::BIGINT AS events, sum(c.total_ps) / 1e3 AS total_time_ns
FROM event_counts c JOIN lines l USING (line) JOIN planes p USING (plane)
LEFT JOIN event_types t USING (event_type) LEFT JOIN type_names f USING (event_type)
GROUP BY ALL;

CREATE VIEW timeline_lines AS
WITH counted AS (
    SELECT line, sum(events)::BIGINT AS events, count(*) FILTER (event_type >= 0) AS event_kinds,
        (any_value(end_ps) - min(start_ps)) / 1e3 AS span_ns
    FROM event_counts JOIN line_ends USING (line) GROUP BY ALL
)
SELECT p.name AS plane, p.plane AS plane_number, l.name AS line, l.line_id,
    coalesce(c.events, 0) AS events, coalesce(c.event_kinds, 0) AS event_kinds, c.span_ns
FROM planes p LEFT JOIN lines l USING (plane) LEFT JOIN counted c USING (line);

CREATE VIEW stat_kinds AS
WITH counted AS (
    SELECT stat_type, 'event' AS owner, stats, NULL AS value FROM stat_counts
    UNION ALL
    SELECT stat_type, 'metadata', count(*), NULL FROM type_stats GROUP BY ALL
    UNION ALL
    SELECT s.stat_type, 'plane', count(*), any_value(coalesce(
        s.text_value[:200], r.name[:200], s.uint_value::VARCHAR, s.int_value::VARCHAR, s.double_value::VARCHAR
    ))
    FROM plane_stats s LEFT JOIN stat_types r ON r.stat_type = s.ref_stat_type GROUP BY ALL
)
SELECT p.name AS plane, t.name, c.owner, c.stats, c.value
FROM counted c JOIN stat_types t USING (stat_type) JOIN planes p USING (plane);
