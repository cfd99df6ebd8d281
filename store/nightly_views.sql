-- The runs as a history. The comment after a column becomes its COMMENT.

-- DuckDB 2 stores `if` in a view as a function, which DuckDB 1 does not have.
CREATE MACRO "if"(condition, one, other) AS CASE WHEN condition THEN one ELSE other END;

-- One row per run: its place in the history, and the figures that a gate watches.
CREATE VIEW history AS
SELECT
    r.run_id, -- The run
    r.name, -- Runs of one name are one series
    r.commit, -- As given to ingest
    coalesce(r.run_at, r.stored_at) AS run_at, -- In UTC
    row_number() OVER (PARTITION BY r.name ORDER BY coalesce(r.run_at, r.stored_at), r.stored_at, r.run_id DESC) AS number, -- Counts from 1 within its name, oldest first
    coalesce(l.labels, []) AS labels, -- Each as KEY=VALUE
    r.path, -- The profile as it was given
    r.status, -- ok or failed
    r.error, -- Why it failed
    r.device, -- The hardware file's name
    if(r.time_source = 'measured', coalesce(r.timing, 'device'), r.time_source) AS timing_source, -- device, host, compiler or model. Times of different sources do not compare
    r.time_ns, -- Of one execution; NULL for a failed run
    r.ideal_time_ns, -- The ledger's ideal (model)
    if(r.timing = 'host', NULL, r.time_ns / nullif(r.ideal_time_ns, 0)) AS ratio_to_ideal, -- NULL for host time, which says little about the kernel
    coalesce(r.measured_hbm_bytes, r.compiled_hbm_bytes) AS hbm_bytes, -- HBM traffic: measured, else the compiler's
    p.peak_bytes AS peak_hbm_bytes, -- The program's static peak (compiler)
    coalesce(f.alarms, []) AS alarms, -- The causes of its alarms, the costliest first
    r.period_ns, -- From one step's start to the next one's, idle time included
    coalesce(r.analysis_version, 1) AS analysis_version -- Figures of different versions may be worked out differently
FROM _stored.runs r
LEFT JOIN (
    SELECT run_id, list(key || '=' || value ORDER BY key) AS labels FROM _stored.labels GROUP BY run_id
) l USING (run_id)
LEFT JOIN (
    SELECT run_id, max(m.peak_bytes) AS peak_bytes
    FROM _stored.memory_peaks m JOIN _stored.runs r USING (run_id)
    WHERE m.memory_space = 0 AND (r.module = m.module OR ends_with(r.module, '(' || m.program_id || ')'))
    GROUP BY run_id
) p USING (run_id)
LEFT JOIN (
    SELECT run_id, list(cause ORDER BY rank) AS alarms FROM (
        SELECT run_id, cause, min(rank) AS rank FROM _stored.findings
        WHERE severity IN ('high', 'medium') GROUP BY ALL
    ) GROUP BY run_id
) f USING (run_id);
