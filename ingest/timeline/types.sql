-- What each kind of event on a TPU says of itself, on its metadata or else on its events.
-- Millions of events are grouped by op, so each op gets a number: its label. `use` is 1 for the
-- counters that the main job reads, and 2 for Pallas's pipeline waits.
CREATE OR REPLACE TABLE type_facts AS
WITH stats AS (
    SELECT owner AS event_type, name, number, text, bytes_value FROM named('type_stats')
    WHERE is_op_fact(name) OR name IN ('program_id', 'source_stack', 'memory_access_breakdown')
    UNION ALL
    SELECT event_type, name, min(number), min(text), NULL FROM event_facts GROUP BY ALL
), facts AS (
    SELECT event_type,
        any_value(text) FILTER (name = 'program_id') AS program_id,
        any_value(text) FILTER (name = 'hlo_category') AS category,
        any_value(text) FILTER (name = 'tf_op') AS scope,
        coalesce(
            any_value(text) FILTER (name = 'source'),
            nullif(regexp_extract(any_value(text) FILTER (name = 'source_stack'), '^[^\n]*?:\d+'), '')
        ) AS source_line,
        any_value(bytes_value) FILTER (name = 'memory_access_breakdown') AS breakdown,
        max(cost(number)) FILTER (name = 'flops') AS bf16_flops,
        -- `model_flops` is the arithmetic, and 0 there means "the same as `flops`".
        max(cost(number)) FILTER (name = 'model_flops') AS model_flops,
        coalesce(nullif(model_flops, 0), bf16_flops, model_flops) AS flops,
        max(cost(number)) FILTER (name = 'bytes_accessed') AS bytes_accessed
    FROM stats GROUP BY event_type
), described AS (
    SELECT t.event_type, t.plane, t.metadata_id,
        coalesce(nullif(t.display_name, ''), nullif(regexp_extract(t.name, '^%?(\S+) = ', 1), ''), t.name) AS name,
        if(contains(t.name, ' = '), t.name, NULL) AS expression,
        f.* EXCLUDE (event_type, model_flops)
    FROM event_types t LEFT JOIN facts f USING (event_type)
    WHERE t.plane IN (SELECT plane FROM planes WHERE platform_of(name) IN ('tpu', 'sparsecore'))
)
SELECT * EXCLUDE (metadata_id), arg_min(event_type, metadata_id) OVER (PARTITION BY plane, program_id, name) AS label,
    CASE WHEN name IN ('MXU', 'Vector Spills', 'Vector Fills') THEN 1 WHEN starts_with(name, 'ep_wait') THEN 2 ELSE 0 END AS use
FROM described;
