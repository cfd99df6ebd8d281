-- From the samples of a whole file to its executions. There may be millions, so they hold no text.

CREATE TABLE kinds AS
SELECT k.*, p.device, min(k.kind) OVER (PARTITION BY p.device, k.program_id) AS program
FROM execution_kinds k JOIN device_facts p USING (plane);

-- A program's last execution is cut off if it is the shortest, and lacks an op that all others have.
CREATE TABLE cut_executions AS
WITH lasts AS (
    SELECT kind, arg_max(execution, start_ps) AS execution, count(*) AS executions
    FROM found_executions GROUP BY kind
    HAVING count(busy_ps) = count(*) AND arg_max(length_ps, start_ps) = min(length_ps) AND min(length_ps) < min(length_ps, 2)[2]
)
SELECT DISTINCT l.execution
FROM lasts l JOIN found_executions f USING (kind) JOIN op_batches b ON b.execution = f.execution
GROUP BY l.execution, l.executions, b.label
HAVING sum(b.samples) = l.executions - 1 AND NOT bool_or(b.execution = l.execution);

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
        (f.busy_ps IS NOT NULL OR NOT r.has_ops) AND f.start_ps IS DISTINCT FROM r.cut_start_ps
            AND f.execution NOT IN (FROM cut_executions) AS complete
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

-- Slices and planes number the same op differently.
CREATE TABLE batches AS
WITH summed AS (
    SELECT plane, execution, label, sum(occurrences) AS occurrences,
        sum(total_ps) AS total_ps, sum(self_ps) AS self_ps, min(start_ps) AS start_ps, sum(samples) AS samples,
        sum(len(each_self_ps)) AS listed
    FROM op_batches GROUP BY plane, execution, label
)
SELECT s.*, p.device, x.program, x.counted,
    hash(p.device, x.program, l.program_id, l.name, l.module, l.kernel) AS op_key
FROM summed s JOIN labels l USING (label) JOIN device_facts p USING (plane)
LEFT JOIN numbered_executions x USING (execution);

CREATE VIEW counted_samples AS
SELECT b.op_key, s.each_self_ps, s.occurrences_other_than_one
FROM op_batches s JOIN batches b USING (execution, label) WHERE b.counted;

CREATE MACRO typical_of(lists) AS TABLE
SELECT op_key, median(coalesce(occurrences, 1)) AS typical_occurrences,
    quantile_cont(self_ps, [0.25, 0.5, 0.75]) AS quartiles_ps
FROM (
    SELECT op_key, unnest(each_self_ps) AS self_ps, unnest(occurrences_other_than_one) AS occurrences
    FROM query_table(lists)
) GROUP BY op_key;
