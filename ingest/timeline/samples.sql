-- From events to samples. Runs after events.sql and labels.sql.

CREATE TABLE module_events AS
SELECT e.plane, e.start_ps, e.start_ps + e.aligned_length_ps AS end_ps, e.length_ps,
    e.event AS execution, e.event_type AS kind
FROM timed e WHERE e.line_name = 'XLA Modules' AND e.platform = 'tpu' AND NOT e.is_sampled AND e.event_type IS NOT NULL;

-- On the CPU an event is a kernel, and its own stats name the op. A GPU's go through gpu/.
CREATE TABLE kernel_events AS
WITH labels AS (
    SELECT owner AS event,
        any_value(text) FILTER (name = 'hlo_op') AS op,
        any_value(text) FILTER (name = 'hlo_module') AS module,
        any_value(text) FILTER (name = 'program_id') AS program_id
    FROM named('event_stats') WHERE name IN ('hlo_op', 'hlo_module', 'program_id') GROUP BY owner
)
SELECT e.*, l.op, l.module, coalesce(l.program_id, l.module, '') AS program_id
FROM labels l JOIN timed e USING (event)
WHERE l.op IS NOT NULL AND e.platform = 'cpu' AND NOT getvariable('with_gpus')
    AND NOT EXISTS (FROM planes WHERE starts_with(name, '/device:TPU'));

CREATE TABLE kernel_labels AS
SELECT row_number() OVER () + (SELECT count(*) FROM event_types) AS label, *
FROM (SELECT DISTINCT program_id, op, module, event_type FROM kernel_events);

INSERT INTO labels BY NAME
SELECT label, op AS name, program_id, module, t.metadata_id AS kernel
FROM kernel_labels LEFT JOIN event_types t USING (event_type);

CREATE MACRO tpu_op_events(with_modules) AS TABLE
SELECT e.plane, t.label, e.start_ps, e.aligned_length_ps, e.length_ps, e.self_ps, e.occurrences, e.device_offset_ps, e.event
FROM timed e JOIN type_names t USING (event_type)
WHERE e.line_name = 'XLA Ops' AND e.platform = 'tpu' AND NOT e.is_sampled AND e.has_modules = with_modules;

-- With no `XLA Modules` line, an execution begins each time a program's first op comes round.
CREATE VIEW unplaced_events AS
WITH programs AS (
    SELECT label, min(label) OVER (PARTITION BY program_id) AS program FROM labels
)
SELECT e.*, p.program
FROM (
    FROM tpu_op_events(false)
    UNION ALL
    SELECT e.plane, l.label, e.start_ps, e.aligned_length_ps, e.length_ps, e.self_ps, e.occurrences, NULL, e.event
    FROM kernel_events e JOIN kernel_labels l USING (program_id, op, event_type)
    WHERE e.module IS NOT DISTINCT FROM l.module
) e JOIN programs p USING (label);

CREATE TABLE turns AS
WITH firsts AS (
    SELECT plane, program, arg_min(label, (start_ps, -length_ps, event)) AS label FROM unplaced_events GROUP BY ALL
)
SELECT plane, program, label, start_ps, -1 - min(event) AS execution
FROM unplaced_events JOIN firsts USING (plane, program, label) GROUP BY plane, program, label, start_ps;

CREATE TABLE inferred_events AS
SELECT e.* EXCLUDE (program), t.execution
FROM unplaced_events e ASOF JOIN turns t ON t.plane = e.plane AND t.program = e.program AND e.start_ps >= t.start_ps;

CREATE VIEW inferred_ops AS
SELECT plane, label, start_ps, aligned_length_ps, false AS is_async FROM inferred_events SEMI JOIN kernel_labels USING (label);

CREATE VIEW op_events AS
SELECT e.*, if(e.start_ps <= m.end_ps, m.execution, NULL) AS execution
FROM tpu_op_events(true) e ASOF LEFT JOIN module_events m ON m.plane = e.plane AND e.start_ps >= m.start_ps
UNION ALL BY NAME
FROM inferred_events;

CREATE TABLE sums AS
SELECT plane, execution, label, sum(occurrences::DOUBLE) AS occurrences,
    sum(length_ps::DOUBLE) AS total_ps, sum(self_ps::DOUBLE) AS self_ps, min(start_ps) AS start_ps
FROM op_events GROUP BY ALL;

CREATE TABLE inferred_executions AS
WITH spans AS (
    SELECT execution, max(start_ps + length_ps) AS end_ps FROM inferred_events GROUP BY execution
), kinds AS (
    SELECT plane, program, max(execution) AS kind FROM turns GROUP BY ALL
)
FROM turns JOIN spans USING (execution) JOIN kinds USING (plane, program);

INSERT INTO execution_kinds
FROM module_kinds SEMI JOIN module_events USING (kind)
UNION ALL
SELECT x.kind, x.plane, coalesce(l.program_id, ''), l.module, true
FROM inferred_executions x JOIN labels l USING (label) WHERE x.kind = x.execution;

CREATE TABLE busy_executions AS
WITH busy AS (
    SELECT execution, sum(self_ps) AS busy_ps FROM sums GROUP BY ALL
), found AS (
    SELECT execution, kind, start_ps, end_ps, length_ps FROM module_events
    UNION ALL
    SELECT execution, kind, start_ps, end_ps, end_ps - start_ps FROM inferred_executions
)
SELECT f.*, b.busy_ps FROM found f LEFT JOIN busy b USING (execution);

INSERT INTO found_executions FROM busy_executions;

-- Only a program's first and last executions may go uncounted. Those between form batches, which
-- are short because DuckDB holds the lists of 2,048 rows in memory at once.
INSERT INTO op_batches
WITH batches AS (
    SELECT execution, if(at_an_end, execution, min(execution) OVER (PARTITION BY kind, at_an_end, turn // 256)) AS batch
    FROM (
        SELECT *, start_ps IN (min(start_ps) OVER program, max(start_ps) OVER program) AS at_an_end,
            row_number() OVER program AS turn
        FROM busy_executions WHERE busy_ps IS NOT NULL WINDOW program AS (PARTITION BY kind)
    )
)
SELECT s.plane, b.batch, s.label, sum(s.occurrences), sum(s.total_ps), sum(s.self_ps), min(s.start_ps),
    count(*), list(s.self_ps), list(s.occurrences) FILTER (s.occurrences != 1)
FROM sums s LEFT JOIN batches b USING (execution) GROUP BY ALL;

DROP TABLE sums;
DROP TABLE busy_executions;
