-- Each op's kernels, and how they were launched. Runs after ops.sql.

CREATE TABLE launch_figures AS
WITH pairs AS (
    SELECT kind, family, unnest(regexp_extract_all(details, '\w+:[\d.,]+')) AS pair FROM kinds
), figures AS (
    SELECT kind,
        CASE split_part(pair, ':', 1)
            WHEN 'regs' THEN 'registers_per_thread'
            WHEN 'static_shared' THEN 'shared_bytes'
            WHEN 'dynamic_shared' THEN 'shared_bytes'
            WHEN 'group_mem' THEN 'shared_bytes'
            WHEN 'private_mem' THEN 'spill_bytes'
            WHEN 'grid' THEN 'grid_blocks'
            WHEN 'block' THEN 'block_threads'
            WHEN 'occ_pct' THEN 'theoretical_occupancy_pct'
            WHEN 'size' THEN 'copied_bytes'
        END AS name,
        list_product([TRY_CAST(part AS DOUBLE) FOR part IN split(split_part(pair, ':', 2), ',')]) AS value
    FROM pairs
    UNION ALL
    SELECT kind, 'sm_count', (SELECT max(sm_count) FROM places) FROM kinds WHERE contains(details, 'grid:')
    UNION ALL
    SELECT kind, 'pageable', contains(details, ':pageable')::DOUBLE FROM kinds WHERE regexp_matches(details, ':(pageable|pinned)')
)
SELECT kind, name, sum(value) AS value FROM figures
-- The profiler writes an occupancy of 0 where it did not work one out.
WHERE name IS NOT NULL AND value IS NOT NULL AND NOT (name LIKE '%pct' AND value = 0)
GROUP BY ALL;

CREATE TABLE launches AS
SELECT op_id, kind, count(*) AS launches, sum(end_ps - start_ps)::DOUBLE / 1e3 AS total_time_ns FROM ranked_events GROUP BY ALL;

CREATE VIEW op_kernels AS
SELECT o.device, o.program_id, o.name AS op, k.kernel AS name,
    CASE o.rank WHEN 1 THEN 'kernel' WHEN 2 THEN 'collective' ELSE 'transfer' END AS kind, l.launches, l.total_time_ns, f.metrics
FROM launches l JOIN op_names o USING (op_id) JOIN kinds k ON k.kind = l.kind
LEFT JOIN (SELECT kind, list({name: name, value: value} ORDER BY name) AS metrics FROM launch_figures GROUP BY kind) f ON f.kind = l.kind
ORDER BY o.op_id, l.total_time_ns DESC, l.kind;

-- An op that launches several kernels is described by its costliest.
CREATE VIEW counters AS
SELECT o.device, o.program_id, o.name AS op, f.name,
    CASE WHEN f.name LIKE '%pct' THEN '%' WHEN f.name LIKE '%bytes' THEN 'bytes' ELSE 'count' END AS unit, f.value, 1 AS executions
FROM (SELECT op_id, arg_max(kind, (total_time_ns, kind)) AS kind FROM launches GROUP BY op_id) l
JOIN op_names o USING (op_id) JOIN launch_figures f ON f.kind = l.kind
WHERE f.name NOT IN ('copied_bytes', 'pageable');
