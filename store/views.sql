-- The public views that are more than a table. The comment after a column becomes its COMMENT.

-- One row per run and step: ideal, compiled and measured, side by side.
CREATE VIEW gap AS
WITH needs AS (
    SELECT run_id, group_id, sum(flops) AS flops, sum(hbm_bytes) AS hbm_bytes, sum(time_ns) AS time_ns
    FROM _stored.steps GROUP BY ALL
)
SELECT
    s.run_id, -- The run
    s.position, -- The order in steps.json, from 0
    s.name AS step, -- The step's name
    s.group_id, -- Steps that share an op share a group, and cannot be timed apart
    g.steps AS group_steps, -- The steps in the group
    g.ops, -- The ops that do the group's work
    s.bound, -- MXU, VPU, HBM or ICI (model)
    s.flops AS theory_flops, -- This step's (model)
    s.hbm_bytes AS theory_hbm_bytes, -- This step's, with the declared fusion (model)
    s.min_hbm_bytes AS theory_min_hbm_bytes, -- This step's, at the floor (model)
    s.time_ns AS theory_time_ns, -- This step's, with the declared fusion (model)
    s.min_time_ns AS ideal_time_ns, -- This step's share of the ledger's ideal (model)
    if(len(g.steps) = 1, g.compiled_flops, NULL) AS compiled_flops, -- NULL if the step shares its group (compiler)
    if(len(g.steps) = 1, g.compiled_hbm_bytes, NULL) AS compiled_hbm_bytes, -- NULL if the step shares its group (compiler)
    if(len(g.steps) = 1, g.compiled_time_ns, NULL) AS compiled_time_ns, -- NULL if the step shares its group (compiler)
    if(len(g.steps) = 1, g.measured_hbm_bytes, NULL) AS measured_hbm_bytes, -- NULL if the step shares its group (measured)
    if(len(g.steps) = 1, g.measured_time_ns, NULL) AS measured_time_ns, -- NULL if the step shares its group (measured)
    g.compiled_flops AS group_compiled_flops, -- The whole group's, repeated on each of its steps (compiler)
    g.compiled_hbm_bytes AS group_compiled_hbm_bytes, -- The whole group's, repeated likewise (compiler)
    g.compiled_time_ns AS group_compiled_time_ns, -- The whole group's, repeated likewise (compiler)
    g.measured_time_ns AS group_measured_time_ns, -- The whole group's, repeated likewise (measured)
    g.compiled_flops / nullif(n.flops, 0) AS flops_ratio, -- The group's compiled over theory
    coalesce(g.measured_hbm_bytes, g.compiled_hbm_bytes) / nullif(n.hbm_bytes, 0) AS hbm_bytes_ratio, -- The group's measured, else compiled, over theory
    coalesce(g.measured_time_ns, g.compiled_time_ns) / nullif(n.time_ns, 0) AS time_ratio -- The group's measured, else compiled, over theory
FROM _stored.steps s
LEFT JOIN _stored.raw_groups g USING (run_id, group_id)
LEFT JOIN needs n USING (run_id, group_id);

-- Every event of every line (measured). Lines cover the same time again: never add them together.
CREATE VIEW events AS
WITH lines AS (
    SELECT *, timestamp_ns::HUGEINT - min(timestamp_ns) OVER (PARTITION BY run_id, source_id) AS origin_ns
    FROM _stored.raw_lines
)
SELECT
    e.run_id, -- The run
    e.source_id, -- Joins to sources
    e.event AS event_id, -- The event's number within its source; joins to stats
    f.host, -- The host that it was captured on
    p.name AS plane, -- A device or a host
    l.name AS line, -- A thread, a stream, or a line such as XLA Ops
    l.line_id, -- As in the file; ids may repeat
    coalesce(nullif(t.display_name, ''), t.name) AS name, -- For an op, its name
    t.name AS long_name, -- For an op, the whole HLO instruction
    if(e.occurrences IS NULL, l.origin_ns::DOUBLE + e.offset_ps / 1e3, NULL) AS start_ns, -- From the source's earliest line, on the clock that all lines share
    coalesce(e.device_duration_ps, e.duration_ps) / 1e3 AS duration_ns, -- By the device's clock where the event has that
    e.self_ps / 1e3 AS self_time_ns, -- Less the events wholly inside it on its line
    coalesce(e.occurrences, 1) AS occurrences -- Above 1 for an aggregated event
FROM _stored.all_events e
JOIN lines l USING (run_id, source_id, line)
JOIN _stored.raw_planes p USING (run_id, source_id, plane)
JOIN _stored.sources f USING (run_id, source_id)
LEFT JOIN _stored.raw_event_types t USING (run_id, source_id, event_type);

-- Every stat of every event and plane. An event also has its metadata's stats.
CREATE VIEW stats AS
WITH owned AS (
    SELECT *, owner AS event_id, NULL::VARCHAR AS plane FROM _stored.raw_stats WHERE owner_kind = 'event'
    UNION ALL
    SELECT s.*, e.event, NULL FROM _stored.raw_stats s
    JOIN _stored.all_events e ON e.run_id = s.run_id AND e.source_id = s.source_id AND e.event_type = s.owner
    WHERE s.owner_kind = 'type'
    UNION ALL
    SELECT s.*, NULL, p.name FROM _stored.raw_stats s
    JOIN _stored.raw_planes p ON p.run_id = s.run_id AND p.source_id = s.source_id AND p.plane = s.owner
    WHERE s.owner_kind = 'plane'
    UNION ALL BY NAME
    FROM _stored.batched_stats
    UNION ALL BY NAME
    SELECT run_id, source_id, event AS event_id, 'device_offset_ps' AS own_name, device_offset_ps AS int_value
    FROM _stored.batched_events WHERE device_offset_ps IS NOT NULL
    UNION ALL BY NAME
    SELECT run_id, source_id, event AS event_id, 'device_duration_ps' AS own_name, device_duration_ps AS int_value
    FROM _stored.batched_events WHERE device_duration_ps IS NOT NULL
)
SELECT
    s.run_id, -- The run
    s.source_id, -- Joins to sources
    s.event_id, -- Joins to events; NULL for a plane's stat
    s.plane, -- The plane, for a plane's stat
    coalesce(t.name, s.own_name) AS name, -- The stat's name
    coalesce(s.int_value::HUGEINT, s.uint_value) AS int_value, -- Set for an integer
    s.double_value, -- Set for a float
    coalesce(s.text_value, r.name) AS text_value, -- Set for a string, with references resolved
    s.bytes_value -- Set for bytes
FROM owned s
LEFT JOIN _stored.raw_stat_types t USING (run_id, source_id, stat_type)
LEFT JOIN _stored.raw_stat_types r
    ON r.run_id = s.run_id AND r.source_id = s.source_id AND r.stat_type = s.ref_stat_type;
