-- What a timeline holds besides its ops: lines, kinds of event and stat, the allocators' events and
-- the SparseCores' work. Runs after reduce.sql.

CREATE TABLE event_kinds AS
WITH counted AS (
    SELECT line, event_type, sum(coalesce(occurrences, 1)) AS events,
        sum(coalesce(device_duration_ps, duration_ps)::DOUBLE) / 1e3 AS total_time_ns
    FROM events GROUP BY ALL
)
SELECT p.name AS plane, l.name AS line, coalesce(f.name, nullif(t.display_name, ''), t.name) AS name,
    least(sum(c.events), 9e18)::BIGINT AS events, sum(c.total_time_ns) AS total_time_ns
FROM counted c JOIN lines l USING (line) JOIN planes p USING (plane)
LEFT JOIN event_types t USING (event_type) LEFT JOIN type_names f USING (event_type)
GROUP BY ALL;

CREATE TABLE timeline_lines AS
WITH counted AS (
    SELECT line, count(*) AS events, count(DISTINCT event_type) AS event_kinds,
        (max(offset_ps::DOUBLE + duration_ps) - min(offset_ps)) / 1e3 AS span_ns
    FROM events GROUP BY ALL
)
SELECT p.name AS plane, p.plane AS plane_number, l.name AS line, l.line_id,
    coalesce(c.events, 0) AS events, coalesce(c.event_kinds, 0) AS event_kinds, c.span_ns
FROM planes p LEFT JOIN lines l USING (plane) LEFT JOIN counted c USING (line);

CREATE TABLE stat_kinds AS
WITH counted AS (
    SELECT stat_type, 'event' AS owner, count(*) AS stats, NULL AS value FROM event_stats GROUP BY ALL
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

CREATE TABLE allocator_events AS
WITH found AS (
    SELECT e.event, e.start_ps, t.name = 'MemoryAllocation' AS is_allocation
    FROM timed e JOIN event_types t USING (event_type)
    WHERE t.name IN ('MemoryAllocation', 'MemoryDeallocation')
), facts AS (
    SELECT owner AS event,
        any_value(text) FILTER (name = 'allocator_name') AS allocator,
        any_value(text) FILTER (name IN ('index_on_host', 'device_ordinal')) AS device_index,
        any_value(text) FILTER (name = 'addr') AS address,
        any_value(text) FILTER (name = 'tf_op') AS scope,
        any_value(text) FILTER (name = 'shape') AS shape,
        any_value(cost(number)) FILTER (name = 'requested_bytes') AS requested_bytes,
        any_value(cost(number)) FILTER (name = 'allocation_bytes') AS allocation_bytes,
        any_value(cost(number)) FILTER (name = 'bytes_allocated') AS allocated_bytes,
        any_value(cost(number)) FILTER (name = 'bytes_reserved') AS reserved_bytes,
        any_value(cost(number)) FILTER (name = 'bytes_available') AS available_bytes,
        any_value(cost(number)) FILTER (name = 'peak_bytes_in_use') AS lifetime_peak_bytes,
        any_value(number) FILTER (name = 'fragmentation') AS fragmentation
    FROM named('event_stats') WHERE owner IN (SELECT event FROM found) GROUP BY owner
)
SELECT coalesce(f.allocator, f.device_index, '') AS allocator, e.start_ps / 1e3 AS start_ns,
    row_number() OVER (ORDER BY e.start_ps, e.event) AS position, e.is_allocation, f.address,
    f.requested_bytes, f.allocation_bytes,
    cost(f.allocated_bytes + coalesce(f.reserved_bytes, 0)) AS in_use_bytes,
    cost(in_use_bytes + f.available_bytes) AS capacity_bytes, f.lifetime_peak_bytes, f.fragmentation,
    nullif(f.scope, '') AS scope, nullif(f.shape, '') AS shape
FROM found e JOIN facts f USING (event);

-- A SparseCore's module and the TensorCore op that started it carry the same two ids.
CREATE TABLE sparsecore_ops AS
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

CREATE TABLE op_labels AS SELECT plane, unnest(labels) AS label, op_id FROM ops;

CREATE VIEW whole_ops AS
WITH scales AS (
    SELECT o.op_id, sum(s.number * e.length_ps) / nullif(sum(e.length_ps::DOUBLE), 0) AS time_scale
    FROM named('event_stats') s JOIN timed e ON e.event = s.owner
    JOIN type_names t USING (event_type, plane) JOIN op_labels o USING (plane, label)
    WHERE s.name = 'Time Scale Multiplier' AND e.line_name = 'XLA Ops' AND isfinite(s.number)
    GROUP BY ALL
)
SELECT o.* EXCLUDE (breakdown, plane, labels), cost(b.hbm_bytes)::BIGINT AS hbm_bytes, s.time_scale
FROM ops o LEFT JOIN breakdowns b USING (breakdown) LEFT JOIN scales s USING (op_id)
ORDER BY o.device, o.first_start_ns, o.name;
