-- The ops, programs and devices that samples refer to. Runs after types.sql.

CREATE MACRO frames_of(stack) AS regexp_extract_all(stack, '(?m)^[^\n]*?:\d+');
CREATE MACRO users_line(stack) AS [line FOR line IN frames_of(stack) IF NOT regexp_matches(line, getvariable('library_frame'))][1];

-- What each op says of itself, on its metadata or else on its events.
CREATE TABLE labels AS
WITH stats AS (
    SELECT owner AS event_type, name, number, text, bytes_value FROM named('type_stats')
    WHERE is_op_text(name) OR is_op_cost(name) OR name = 'memory_access_breakdown'
    UNION ALL
    SELECT event_type, name, sum(total) / sum(events), min(text), NULL FROM event_facts GROUP BY ALL
), facts AS (
    SELECT event_type,
        any_value(text) FILTER (name = 'hlo_category') AS category,
        any_value(text) FILTER (name = 'tf_op') AS scope,
        any_value(text) FILTER (name = 'source') AS source,
        any_value(text) FILTER (name = 'source_stack') AS stack,
        any_value(bytes_value) FILTER (name = 'memory_access_breakdown') AS breakdown,
        max(number) FILTER (name = 'flops') AS bf16_flops,
        max(number) FILTER (name = 'model_flops') AS model_flops,
        max(number) FILTER (name = 'bytes_accessed') AS bytes_accessed,
        max(number) FILTER (is_time_scale(name)) AS time_scale
    FROM (SELECT * REPLACE (cost(number) AS number) FROM stats) GROUP BY event_type
), stacks AS (
    SELECT stack, users_line(stack) AS users_line, frames_of(stack)[1] AS first_line FROM (SELECT DISTINCT stack FROM facts)
)
SELECT n.label, n.program_id, n.name, if(contains(t.name, ' = '), t.name, NULL) AS expression,
    f.category, f.scope, coalesce(s.users_line, f.source, s.first_line) AS source_line,
    -- `model_flops` is the arithmetic, and 0 there means "the same as `flops`".
    f.breakdown, f.bf16_flops, coalesce(nullif(f.model_flops, 0), f.bf16_flops, f.model_flops) AS flops,
    f.bytes_accessed, f.time_scale, NULL::VARCHAR AS module, NULL::BIGINT AS kernel
FROM type_names n JOIN event_types t USING (event_type) LEFT JOIN facts f USING (event_type) LEFT JOIN stacks s USING (stack)
WHERE n.label = event_type;

CREATE VIEW module_kinds AS
SELECT event_type AS kind, plane, program_of(name) AS program_id,
    regexp_replace(name, '\(\d+\)$', '') AS module, false AS inferred
FROM type_names;

-- Older profilers give a GPU no name. ROCm leaves out the last digit of its architecture.
CREATE MACRO architecture(vendor, version) AS
if(vendor = 'AMD', CASE version WHEN '9.4' THEN 'gfx942' WHEN '9.5' THEN 'gfx950' END, 'sm_' || version);

CREATE TABLE device_facts AS
SELECT p.plane, p.name AS device, if(p.plane IN (SELECT plane FROM lines), platform_of(p.name), NULL) AS platform,
    coalesce(any_value(s.text) FILTER (s.name IN ('device_type_string', 'gpu_device_name')), architecture(
        any_value(s.text) FILTER (s.name = 'device_vendor'),
        any_value(s.text) FILTER (s.name = 'compute_cap_major') || '.' || any_value(s.text) FILTER (s.name = 'compute_cap_minor')
    )) AS chip,
    any_value(s.number * 1e12) FILTER (s.name = 'peak_teraflops_per_second') AS peak_flops_per_s,
    coalesce(
        any_value(s.number * 1e9) FILTER (s.name = 'peak_hbm_bw_gigabytes_per_second'),
        any_value(s.number) FILTER (s.name = 'memory_bandwidth')
    ) AS peak_hbm_bytes_per_s,
    any_value(cost(s.number)::BIGINT) FILTER (s.name = 'memory_size') AS memory_bytes,
    any_value(s.number > 0) FILTER (s.name = 'has_megacore') AS has_megacore
FROM planes p LEFT JOIN named('plane_stats') s ON s.owner = p.plane
GROUP BY p.plane, p.name;
