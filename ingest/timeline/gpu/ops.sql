-- From events to ops. `ties` has the op of each kernel in a graph, and `hlo_ops` what the HLO says
-- of an op. Runs after steps.sql.

CREATE TABLE op_events AS
WITH usual_ties AS (
    -- For the executions that were not aligned.
    SELECT kind, any_value(op) AS op FROM ties GROUP BY kind HAVING count(DISTINCT op) = 1
), looks AS (
    SELECT kind, family, coalesce(op, scope, kernel) AS name,
        -- An op may be several events. XLA's own kernel for it is always a run, and so is a kernel of no op.
        op IS NULL OR regexp_replace(kernel, '\.kd$', '') = regexp_replace(op, '\W', '_', 'g') OR NULL AS begins_run
    FROM kinds
), named AS (
    SELECT e.event, e.plane, e.stream, e.kind, e.start_ps, e.end_ps, e.correlation, e.direction, e.program_id, e.execution,
        s.step_id, coalesce(if(t.kind IS NULL, u.op, t.op), k.name) AS name, k.family,
        coalesce(t.begins_run, k.begins_run) AS begins_run
    FROM program_events e JOIN looks k USING (kind) JOIN runs r USING (execution) LEFT JOIN run_steps s USING (execution)
    LEFT JOIN ties t ON t.signature = r.signature AND t.kind = e.kind AND t.nth = e.nth
    LEFT JOIN usual_ties u ON u.kind = e.kind
)
SELECT * EXCLUDE (stream, correlation, begins_run), coalesce(begins_run, name IS DISTINCT FROM lag(name) OVER (
    PARTITION BY execution, if(correlation IS NULL, stream, 0) ORDER BY correlation, event
)) AS begins_run
FROM named
UNION ALL BY NAME
SELECT e.event, e.plane, e.kind, e.start_ps, e.end_ps, e.direction, '' AS program_id, e.step_id, k.family, true AS begins_run,
    CASE WHEN e.direction = 'from-host' THEN 'MemcpyH2D' WHEN e.direction = 'to-host' THEN 'MemcpyD2H'
        WHEN k.family = 'memset' THEN 'Memset' ELSE 'MemcpyD2D' END AS name
FROM loose_steps e JOIN kinds k USING (kind);

DROP TABLE program_events;

CREATE TABLE op_names AS
SELECT row_number() OVER (ORDER BY plane, program_id, name) AS op_id, o.*, p.device,
    CASE direction WHEN 'from-host' THEN 'host recv' WHEN 'to-host' THEN 'host send' END AS category,
    -- Who has a moment in which several run.
    CASE WHEN direction IS NOT NULL THEN 3
        WHEN is_collective OR (program_id, name) IN (SELECT (program_id, op) FROM collectives) THEN 2 ELSE 1 END AS rank
FROM (
    SELECT plane, program_id, name, if(count(direction) = count(*), min(direction), NULL) AS direction,
        bool_and(family = 'collective') AS is_collective, min(kind) AS kind
    FROM op_events GROUP BY plane, program_id, name
) o JOIN places p USING (plane);

-- `reached_ps` is the last end of the events before it. Most overlap no other.
CREATE TABLE ranked_events AS
SELECT e.plane, e.kind, e.start_ps, e.end_ps, e.execution, e.step_id, e.begins_run, o.op_id, o.rank,
    max(e.end_ps) OVER (by_time ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reached_ps,
    coalesce(reached_ps > e.start_ps OR lead(e.start_ps) OVER by_time < e.end_ps, false) AS is_shared
FROM op_events e JOIN op_names o USING (plane, program_id, name)
WINDOW by_time AS (PARTITION BY e.plane ORDER BY e.event);

DROP TABLE op_events;

CREATE VIEW idle_gaps AS
SELECT plane, reached_ps AS at_ps, start_ps - reached_ps AS idle_ps FROM ranked_events WHERE start_ps > reached_ps;

-- From each moment at which a shared event begins or ends: how many of each rank run, and how much time
-- one that ran from the beginning would have had. Events of one rank share a moment evenly.
CREATE TABLE moments AS
WITH changes AS (
    SELECT plane, at_ps, sum(if(rank = 1, change, 0)) AS a, sum(if(rank = 2, change, 0)) AS b, sum(if(rank = 3, change, 0)) AS c
    FROM (SELECT plane, rank, unnest([start_ps, end_ps]) AS at_ps, unnest([1, -1]) AS change FROM ranked_events WHERE is_shared)
    GROUP BY plane, at_ps
), running AS (
    SELECT plane, at_ps, lead(at_ps) OVER so_far - at_ps AS piece_ps, (sum(a) OVER so_far)::INTEGER AS computes,
        (sum(b) OVER so_far)::INTEGER AS collectives, (sum(c) OVER so_far)::INTEGER AS transfers
    FROM changes WINDOW so_far AS (PARTITION BY plane ORDER BY at_ps ROWS UNBOUNDED PRECEDING)
)
SELECT plane, at_ps, [
    coalesce(sum(if(computes > 0, piece_ps // computes, 0)) OVER earlier, 0),
    coalesce(sum(if(computes = 0 AND collectives > 0, piece_ps // collectives, 0)) OVER earlier, 0),
    coalesce(sum(if(computes + collectives = 0 AND transfers > 0, piece_ps // transfers, 0)) OVER earlier, 0)
]::BIGINT[] AS had_ps
FROM running WINDOW earlier AS (PARTITION BY plane ORDER BY at_ps ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING);

CREATE TABLE samples AS
SELECT e.op_id, e.execution, e.step_id, count(*) FILTER (e.begins_run) AS occurrences, min(e.start_ps) AS start_ps,
    sum(e.end_ps - e.start_ps)::DOUBLE AS self_ps,
    sum(if(e.is_shared, z.had_ps[e.rank] - a.had_ps[e.rank], e.end_ps - e.start_ps))::DOUBLE AS own_ps
FROM ranked_events e
LEFT JOIN moments a ON a.plane = e.plane AND a.at_ps = e.start_ps
LEFT JOIN moments z ON z.plane = e.plane AND z.at_ps = e.end_ps
GROUP BY ALL;

CREATE VIEW run_turns AS SELECT execution AS id, (plane, program_id) AS series, program_id, start_ps, events, last_kind FROM runs;

CREATE TABLE counted_runs AS
SELECT r.*, c.number, c.counted, count(*) FILTER (c.counted) OVER (PARTITION BY r.plane, r.program_id) AS executions
FROM runs r JOIN counted_of(run_turns) c ON c.id = r.execution;

CREATE VIEW executions AS
SELECT p.device, r.program_id, r.module, r.number AS execution, r.start_ps / 1e3 AS start_ns,
    (r.end_ps - r.start_ps) / 1e3 AS duration_ns, r.busy_ps::DOUBLE / 1e3 AS busy_ns, r.counted, r.inferred, s.own_ps / 1e3 AS active_ns
FROM counted_runs r JOIN places p USING (plane)
JOIN (SELECT execution, sum(own_ps) AS own_ps FROM samples GROUP BY ALL) s USING (execution)
ORDER BY r.execution;

-- An op in a branch that is taken half the time costs half its median. One lost event changes nothing.
CREATE MACRO share_of(present, turns) AS if(turns > 2 AND present >= turns - 1, 1, present / turns);

CREATE VIEW ops AS
WITH totals AS (
    SELECT op_id, sum(occurrences)::BIGINT AS occurrences, sum(self_ps) / 1e3 AS time_ns, min(start_ps) AS start_ps
    FROM samples GROUP BY op_id
), per_execution AS (
    SELECT op_id, share_of(count(*), any_value(r.executions)) AS share, median(occurrences) AS occurrences,
        quantile_cont(self_ps, [0.25, 0.5, 0.75]) AS quartiles_ps
    FROM samples JOIN counted_runs r USING (execution) WHERE r.counted GROUP BY op_id
), per_step AS (
    SELECT op_id, share_of(count(*), any_value(s.steps)) AS share, median(occurrences) AS occurrences, median(own_ps) AS own_ps
    FROM (SELECT op_id, step_id, sum(occurrences) AS occurrences, sum(own_ps) AS own_ps FROM samples GROUP BY ALL)
    JOIN typical_steps s USING (step_id) GROUP BY op_id
), kept AS (
    -- A program that runs in few steps, to log or to save, is no part of the typical one.
    SELECT s.* FROM per_step s JOIN op_names o USING (op_id) QUALIFY max(s.share) OVER (PARTITION BY o.plane, o.program_id) > 0.5
)
SELECT o.device, o.program_id, w.module, o.name, o.category, t.occurrences, t.time_ns AS total_time_ns, t.time_ns AS self_time_ns,
    coalesce(x.quartiles_ps[2] * x.share, 0) / 1e3 AS self_time_per_execution_ns,
    coalesce(x.occurrences * x.share, 0) AS occurrences_per_execution,
    coalesce(h.scope, if(k.family IN ('copy', 'memset'), NULL, k.scope)) AS scope, h.source_line,
    (x.quartiles_ps[3] - x.quartiles_ps[1]) / 1e3 AS self_time_spread_ns, o.op_id, t.start_ps / 1e3 AS first_start_ns,
    coalesce(s.own_ps * s.share, 0) / 1e3 AS time_per_step_ns, coalesce(s.occurrences * s.share, 0) AS occurrences_per_step
FROM op_names o JOIN totals t USING (op_id) JOIN kinds k USING (kind)
LEFT JOIN per_execution x USING (op_id) LEFT JOIN kept s USING (op_id)
LEFT JOIN program_weights w ON w.program_id = o.program_id
LEFT JOIN hlo_ops h ON h.program_id = o.program_id AND h.name = o.name
ORDER BY o.device, first_start_ns, o.name;

CREATE VIEW op_intervals AS
SELECT plane, op_id, step_id, start_ps, end_ps, NULL::BIGINT AS device_offset_ps, end_ps - start_ps AS length_ps,
    length_ps AS self_ps, begins_run::INTEGER AS occurrences
FROM ranked_events;
