-- The kinds of event on TPUs. Millions of events are grouped by op, so each op gets a number: its
-- label. `use` is 1 for the counters that the main job reads, and 2 for Pallas's pipeline waits.
CREATE TABLE type_names AS
WITH programs AS (
    SELECT owner AS event_type, any_value(text) AS program_id FROM named('type_stats')
    WHERE name = 'program_id' GROUP BY owner
), types AS (
    SELECT t.event_type, t.plane, t.metadata_id, p.program_id,
        -- A JSON trace has no program ids, so only their text tells two programs' `fusion` apart.
        if(p.program_id IS NULL, t.name, NULL) AS spelling,
        coalesce(nullif(t.display_name, ''), nullif(regexp_extract(t.name, '^%?(\S+) = ', 1), ''), t.name) AS name
    FROM event_types t LEFT JOIN programs p USING (event_type)
    WHERE t.plane IN (SELECT plane FROM planes WHERE platform_of(name) IN ('tpu', 'sparsecore'))
)
SELECT * EXCLUDE (metadata_id, spelling),
    arg_min(event_type, metadata_id) OVER (PARTITION BY hash(plane, program_id, name, spelling)) AS label,
    CASE WHEN name IN ('MXU', 'Vector Spills', 'Vector Fills') THEN 1 WHEN starts_with(name, 'ep_wait') THEN 2 ELSE 0 END AS use
FROM types;
