-- From the batches, and the rows of typical_of in `typical` (executions.sql), to ops and devices.

CREATE TABLE ops AS
WITH totals AS (
    SELECT device, program, op_key, min(label) AS label, min(plane) AS plane,
        sum(occurrences) AS occurrences, sum(samples) FILTER (counted) AS samples,
        sum(total_ps) AS total_ps, sum(self_ps) AS self_ps, min(start_ps) AS start_ps
    FROM batches GROUP BY ALL
), summed AS (
    -- An op that launches several kernels has a label for each.
    SELECT s.device, coalesce(l.program_id, x.program_id, '') AS program_id, l.name,
        min(l.label) AS label, sum(s.occurrences)::BIGINT AS occurrences,
        sum(s.total_ps) / 1e3 AS total_time_ns, sum(s.self_ps) / 1e3 AS self_time_ns,
        sum(s.quartiles_ps[3] - s.quartiles_ps[1]) / 1e3 AS spread_ns, min(s.start_ps) / 1e3 AS first_start_ns,
        list(l.label) AS labels, any_value(s.plane) AS plane,
        -- An op in a branch that is taken half the time costs half its median.
        sum(s.quartiles_ps[2] * s.samples) / 1e3 AS counted_ns, sum(s.typical_occurrences * s.samples) AS counted_occurrences
    FROM (FROM totals LEFT JOIN typical USING (op_key)) s JOIN labels l USING (label)
    LEFT JOIN programs x ON x.program = s.program
    GROUP BY 1, 2, 3
)
SELECT s.device, s.program_id, p.module, s.name, l.category, s.occurrences, s.total_time_ns, s.self_time_ns,
    coalesce(s.counted_ns, 0) / p.counted AS self_time_per_execution_ns,
    coalesce(s.counted_occurrences, 0) / p.counted AS occurrences_per_execution,
    -- A custom call that declares no cost shows 0, which is not a cost.
    if(l.category = 'custom-call', nullif(l.flops, 0), l.flops)::BIGINT AS flops,
    if(l.category = 'custom-call', nullif(l.bytes_accessed, 0), l.bytes_accessed)::BIGINT AS bytes_accessed,
    nullif(regexp_replace(l.scope, ':[^/]*$', ''), '') AS scope, l.source_line, l.expression,
    s.spread_ns AS self_time_spread_ns, s.first_start_ns,
    row_number() OVER (ORDER BY s.device, s.program_id, s.name) AS op_id,
    nullif(l.bf16_flops, 0)::BIGINT AS bf16_flops, l.time_scale, l.breakdown, s.plane, s.labels
FROM summed s JOIN labels l USING (label) LEFT JOIN programs p ON p.device = s.device AND p.program_id = s.program_id;

CREATE TABLE devices AS
SELECT device, any_value(COLUMNS(* EXCLUDE (plane, device))) FROM device_facts
WHERE device IN (SELECT device FROM programs) OR regexp_matches(device, '^/device:[TG]PU:\d+$')
GROUP BY device;
