-- The SparseCores' work. Runs after labels.sql.
-- A SparseCore's module and the TensorCore op that started it carry the same two ids.
CREATE VIEW sparsecore_ops AS
WITH ids AS (
    SELECT owner AS event,
        any_value(text) FILTER (name = 'offload_core_id') AS core_id,
        any_value(text) FILTER (name = 'tc_offload_start_id') AS start_id
    FROM named('event_stats') WHERE name IN ('offload_core_id', 'tc_offload_start_id') GROUP BY owner
), offloads AS (
    SELECT e.*, i.core_id, i.start_id, t.name, regexp_extract(p.name, '^\S+') AS device
    FROM ids i JOIN timed e USING (event) JOIN type_names t USING (event_type)
    JOIN planes p ON p.plane = e.plane
), modules AS (
    SELECT m.plane, m.start_ps, m.start_ps + m.aligned_length_ps AS end_ps, min(s.name) AS started_by
    FROM offloads m JOIN offloads s USING (device, core_id, start_id)
    WHERE m.platform = 'sparsecore' AND s.platform = 'tpu' GROUP BY ALL
), placed AS (
    SELECT e.*, if(e.start_ps <= m.end_ps, m.started_by, NULL) AS started_by
    FROM (FROM timed WHERE platform = 'sparsecore' AND line_name IN ('Sparse Core Ops', 'XLA Ops')) e
    ASOF LEFT JOIN modules m ON m.plane = e.plane AND e.start_ps >= m.start_ps
)
SELECT regexp_extract(p.name, '^\S+') AS device, p.name AS core, t.program_id, t.name, l.category,
    e.started_by, sum(e.occurrences::DOUBLE) AS occurrences, sum(e.length_ps::DOUBLE) / 1e3 AS total_time_ns,
    sum(e.self_ps::DOUBLE) / 1e3 AS self_time_ns
FROM placed e JOIN type_names t USING (event_type) JOIN labels l USING (label) JOIN planes p ON p.plane = e.plane
GROUP BY ALL;
