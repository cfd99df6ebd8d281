-- From the samples and the executions (executions.sql) to the ops and the devices.

-- Slices and planes number the same op differently. Its first number stands for all.
CREATE TABLE batches AS
SELECT b.*, p.device, x.program, x.counted,
    min(b.label) OVER (PARTITION BY p.device, x.program, l.program_id, l.name, l.module, l.kernel) AS first_label
FROM (
    SELECT plane, execution, label, sum(samples) AS samples, sum(occurrences * samples) AS occurrences,
        sum(total_ps) AS total_ps, sum(self_ps * samples) AS self_ps, min(start_ps) AS start_ps
    FROM op_samples GROUP BY ALL
) b JOIN labels l USING (label) JOIN device_facts p USING (plane) LEFT JOIN numbered_executions x USING (execution);

-- A row holds the ranks from `through - samples` to `through`. This is its weight in a quantile.
CREATE MACRO weight_at(rank, through, samples) AS
greatest(least(through, rank + 1) - greatest(through - samples, rank), 0);

-- An op in a branch that is taken half the time costs half its median.
CREATE TABLE typical AS
WITH counted AS (
    SELECT execution, label, program, first_label, min(rowid) OVER op AS op_number, sum(samples) OVER op - 1 AS last
    FROM batches WHERE counted WINDOW op AS (PARTITION BY program, first_label)
), placed AS NOT MATERIALIZED (
    FROM op_samples JOIN counted USING (execution, label)
), ranked AS (
    SELECT *, sum(samples) OVER (PARTITION BY figure ORDER BY value ROWS UNBOUNDED PRECEDING) AS through
    FROM (
        SELECT 2 * op_number AS figure, last, self_ps AS value, samples FROM placed
        UNION ALL
        SELECT 2 * op_number + 1, last, occurrences, sum(samples) FROM placed GROUP BY ALL
    )
), figures AS (
    SELECT figure // 2 AS op_number, figure % 2 = 0 AS is_time,
        sum(value * weight_at(last / 2, through, samples) * (last + 1)) AS total,
        sum(value * (weight_at(last * 0.75, through, samples) - weight_at(last / 4, through, samples))) AS spread
    FROM ranked GROUP BY figure
)
SELECT b.program, b.first_label, any_value(f.total) FILTER (f.is_time) AS counted_ps,
    any_value(f.total) FILTER (NOT f.is_time) AS counted_occurrences, any_value(f.spread) FILTER (f.is_time) AS spread_ps
FROM figures f JOIN batches b ON b.rowid = f.op_number GROUP BY ALL;

CREATE TABLE ops AS
WITH totals AS (
    SELECT device, program, first_label, min(plane) AS plane, sum(occurrences) AS occurrences,
        sum(total_ps) AS total_ps, sum(self_ps) AS self_ps, min(start_ps) AS start_ps
    FROM batches GROUP BY ALL
), summed AS (
    -- An op that launches several kernels has a label for each.
    SELECT s.device, coalesce(l.program_id, x.program_id, '') AS program_id, l.name,
        min(l.label) AS label, sum(s.occurrences)::BIGINT AS occurrences,
        sum(s.total_ps) / 1e3 AS total_time_ns, sum(s.self_ps) / 1e3 AS self_time_ns,
        sum(s.spread_ps) / 1e3 AS spread_ns, min(s.start_ps) / 1e3 AS first_start_ns,
        list(DISTINCT l.label) AS labels, any_value(s.plane) AS plane,
        sum(s.counted_ps) / 1e3 AS counted_ns, sum(s.counted_occurrences) AS counted_occurrences
    FROM (FROM totals LEFT JOIN typical USING (program, first_label)) s JOIN labels l ON l.label = s.first_label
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
    nullif(l.bf16_flops, 0)::BIGINT AS bf16_flops, l.breakdown, s.plane, s.labels
FROM summed s JOIN labels l USING (label) LEFT JOIN programs p ON p.device = s.device AND p.program_id = s.program_id;

CREATE TABLE devices AS
SELECT device, any_value(COLUMNS(* EXCLUDE (plane, device))) FROM device_facts
WHERE device IN (SELECT device FROM programs) OR regexp_matches(device, '^/device:[TG]PU:\d+$')
GROUP BY device;
