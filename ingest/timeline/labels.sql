-- The ops, programs and devices that samples refer to. Runs after types.sql.

CREATE TABLE labels AS
SELECT * EXCLUDE (event_type, plane, use), NULL::VARCHAR AS module, NULL::BIGINT AS kernel
FROM type_facts WHERE label = event_type;

CREATE VIEW module_kinds AS
SELECT event_type AS kind, plane, coalesce(nullif(regexp_extract(name, '\((\d+)\)$', 1), ''), name) AS program_id,
    regexp_replace(name, '\(\d+\)$', '') AS module, false AS inferred
FROM type_facts;

CREATE TABLE device_facts AS
SELECT p.plane, p.name AS device, if(p.plane IN (SELECT plane FROM lines), platform_of(p.name), NULL) AS platform,
    any_value(s.text) FILTER (s.name IN ('device_type_string', 'gpu_device_name')) AS chip,
    any_value(s.number * 1e12) FILTER (s.name = 'peak_teraflops_per_second') AS peak_flops_per_s,
    any_value(s.number * 1e9) FILTER (s.name = 'peak_hbm_bw_gigabytes_per_second') AS peak_hbm_bytes_per_s,
    any_value(s.number > 0) FILTER (s.name = 'has_megacore') AS has_megacore
FROM planes p LEFT JOIN named('plane_stats') s ON s.owner = p.plane
GROUP BY p.plane, p.name;
