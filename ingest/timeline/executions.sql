-- From the samples of a whole file to its executions. There may be millions, so they hold no text.

CREATE TABLE kinds AS
SELECT k.*, p.device, min(k.kind) OVER (PARTITION BY p.device, k.program_id) AS program
FROM execution_kinds k JOIN device_facts p USING (plane);

CREATE TABLE numbered_executions AS
WITH recorded AS (
    SELECT k.kind, k.program, max(f.last_start_ps) OVER (PARTITION BY k.program) IS NOT NULL AS has_ops,
        max(f.last_start_ps) FILTER (getvariable('cut_short')) OVER (PARTITION BY k.plane) AS cut_start_ps
    FROM kinds k JOIN (
        SELECT kind, max(start_ps) FILTER (busy_ps IS NOT NULL) AS last_start_ps FROM found_executions GROUP BY kind
    ) f USING (kind)
), judged AS (
    SELECT f.*, r.program,
        -- Where ops were recorded, an execution without any lies past the end of the recording.
        (f.busy_ps IS NOT NULL OR NOT r.has_ops) AND f.start_ps IS DISTINCT FROM r.cut_start_ps AS complete
    FROM found_executions f JOIN recorded r USING (kind)
)
SELECT * EXCLUDE (complete), row_number() OVER by_time AS number,
    -- The first is warm-up, unless it is all there is.
    complete AND (number > 1 OR NOT lead(complete, 1, false) OVER by_time) AS counted
FROM judged WINDOW by_time AS (PARTITION BY program ORDER BY start_ps, execution);

DROP TABLE found_executions;

CREATE VIEW executions AS FROM numbered_executions JOIN kinds USING (kind, program);

CREATE TABLE programs AS
SELECT program, k.device, k.program_id, k.module, x.counted
FROM (SELECT program, nullif(count(*) FILTER (counted), 0) AS counted FROM numbered_executions GROUP BY program) x
JOIN (FROM kinds WHERE kind = program) k USING (program);
