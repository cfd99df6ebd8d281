-- How many events and stats there are of each kind.
CREATE VIEW event_counts AS
SELECT line, event_type, count(*) AS events, sum(coalesce(occurrences, 1)::DOUBLE) AS occurrences,
    sum(coalesce(device_duration_ps, duration_ps)::DOUBLE) AS total_ps, min(offset_ps) AS start_ps
FROM events GROUP BY ALL;

CREATE VIEW line_ends AS SELECT line, max(offset_ps::DOUBLE + duration_ps) AS end_ps FROM events GROUP BY ALL;

CREATE VIEW stat_counts AS SELECT stat_type, count(*) AS stats FROM event_stats GROUP BY ALL;
