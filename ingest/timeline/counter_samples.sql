-- Hardware counters and Pallas's pipeline waits, each put on the op that was running.
-- Runs after samples.sql.
INSERT INTO counter_samples
WITH counter_stats AS (
    SELECT s.owner, t.name, coalesce(s.double_value, s.int_value::DOUBLE, s.uint_value::DOUBLE) AS number
    FROM event_stats s JOIN stat_types t USING (stat_type)
), samples AS (
    SELECT e.plane, e.start_ps, e.aligned_length_ps, t.name, s.name AS unit, s.number AS value
    FROM timed e JOIN type_names t USING (event_type) JOIN counter_stats s ON s.owner = e.event
    WHERE (getvariable('all_counters') OR t.use = 1)
        AND e.line_name = '_counters_' AND is_counter_unit(s.name) AND isfinite(s.number)
    UNION ALL
    SELECT e.plane, e.start_ps, e.aligned_length_ps, 'DMA wait', 'ns', e.length_ps / 1e3
    FROM timed e JOIN type_names t USING (event_type)
    WHERE e.line_name = 'XLA TraceMe' AND t.use = 2
), running AS (
    -- Of ops that start together, the innermost that takes any time.
    FROM op_events
    QUALIFY row_number() OVER (
        PARTITION BY plane, start_ps ORDER BY aligned_length_ps = 0, aligned_length_ps, event DESC
    ) = 1
), placed AS (
    SELECT o.label, o.execution, s.name, s.unit, s.value,
        least(s.aligned_length_ps, o.start_ps + o.aligned_length_ps - s.start_ps) AS covered_ps
    FROM samples s ASOF JOIN running o ON o.plane = s.plane AND s.start_ps >= o.start_ps
    WHERE s.start_ps <= o.start_ps + o.aligned_length_ps
)
SELECT execution, label, name, unit, sum(value), sum(value * covered_ps), sum(covered_ps) FROM placed GROUP BY ALL;
