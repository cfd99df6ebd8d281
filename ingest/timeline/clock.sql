-- From `op_intervals` to the tables of pairs.sql.

CREATE TABLE flights AS
WITH starts AS (
    SELECT e.*, p.done_id, p.is_open, e.op_id IN (SELECT op_id FROM spanned) AS is_spanned
    FROM op_intervals e JOIN pairs p USING (op_id)
), dones AS (
    FROM op_intervals WHERE op_id IN (SELECT done_id FROM pairs)
)
SELECT plane, op_id, step_id, start_ps, end_ps, length_ps FROM starts
WHERE done_id IS NULL AND NOT is_spanned AND NOT is_open
UNION ALL
SELECT s.plane, s.op_id, s.step_id, s.start_ps, d.end_ps,
    coalesce(d.device_offset_ps - s.device_offset_ps + d.length_ps, d.end_ps - s.start_ps)
FROM (FROM starts WHERE NOT is_spanned) s ASOF JOIN dones d ON d.op_id = s.done_id AND d.start_ps >= s.start_ps
UNION ALL
SELECT a.plane, a.op_id, s.step_id, a.start_ps, a.end_ps, a.length_ps
FROM spanned a ASOF LEFT JOIN starts s ON s.op_id = a.op_id AND a.end_ps >= s.start_ps;

-- The union of some intervals, each piece with the length of all those before it.
CREATE MACRO merged(intervals) AS TABLE
WITH reached AS (
    SELECT plane, start_ps, end_ps, greatest(start_ps, max(end_ps) OVER earlier) AS new_from_ps
    FROM query_table(intervals)
    WINDOW earlier AS (PARTITION BY plane ORDER BY start_ps, end_ps ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT plane, new_from_ps AS start_ps, end_ps - new_from_ps AS length_ps,
    sum(end_ps - new_from_ps) OVER (PARTITION BY plane ORDER BY new_from_ps ROWS UNBOUNDED PRECEDING) AS through_ps
FROM reached WHERE end_ps > new_from_ps;

CREATE VIEW compute_intervals AS
FROM op_intervals ANTI JOIN not_compute USING (op_id) WHERE self_ps = length_ps;

INSERT INTO clock
WITH spans AS (
    SELECT plane, 'flight' AS kind, start_ps, end_ps FROM flights
    UNION ALL SELECT plane, kind, start_ps, end_ps FROM other_intervals WHERE kind != 'async'
    UNION ALL SELECT plane, 'step', start_ps, end_ps FROM step_marks
), moments AS (
    SELECT plane, at_ps, sum(change) FILTER (kind = 'flight') AS flight,
        sum(change) FILTER (kind = 'input') AS input, sum(change) FILTER (kind = 'barrier') AS barrier
    FROM (SELECT plane, kind, unnest([start_ps, end_ps]) AS at_ps, unnest([1, -1]) AS change FROM spans)
    WHERE NOT list_contains(getvariable('swept_planes'), plane) GROUP BY plane, at_ps
), passed AS (
    SELECT m.*,
        coalesce(a.through_ps - greatest(a.start_ps + a.length_ps - m.at_ps, 0), 0) AS active_ps,
        coalesce(c.through_ps - greatest(c.start_ps + c.length_ps - m.at_ps, 0), 0) AS compute_ps
    FROM moments m
    ASOF LEFT JOIN merged('op_intervals') a ON a.plane = m.plane AND m.at_ps >= a.start_ps
    ASOF LEFT JOIN merged('compute_intervals') c ON c.plane = m.plane AND m.at_ps >= c.start_ps
), pieces AS (
    SELECT plane, at_ps, active_ps, compute_ps,
        at_ps - lag(at_ps) OVER by_time AS piece_ps,
        piece_ps - (active_ps - lag(active_ps) OVER by_time) AS idle_piece_ps,
        compute_ps - lag(compute_ps) OVER by_time AS compute_piece_ps,
        sum(flight) OVER earlier > 0 AS in_flight, sum(input) OVER earlier > 0 AS in_input,
        sum(barrier) OVER earlier > 0 AS in_barrier
    FROM passed
    WINDOW by_time AS (PARTITION BY plane ORDER BY at_ps),
        earlier AS (by_time ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT plane, at_ps, active_ps, compute_ps,
    sum(if(in_flight, piece_ps, 0)) OVER so_far AS flight_ps,
    sum(if(in_flight, compute_piece_ps, 0)) OVER so_far AS hidden_ps,
    sum(if(in_input, idle_piece_ps, 0)) OVER so_far AS input_ps,
    sum(if(in_barrier, idle_piece_ps, 0)) OVER so_far AS barrier_ps
FROM pieces WINDOW so_far AS (PARTITION BY plane ORDER BY at_ps ROWS UNBOUNDED PRECEDING);

INSERT INTO step_work
SELECT step_id, sum(self_ps::DOUBLE), sum(if(op_id IN (FROM infeeds), self_ps::DOUBLE, 0))
FROM op_intervals WHERE step_id IS NOT NULL GROUP BY step_id;

INSERT INTO flight_sums
SELECT f.step_id, f.op_id, count(*), sum(f.length_ps::DOUBLE), sum(z.compute_ps - a.compute_ps)
FROM flights f
JOIN clock a ON a.plane = f.plane AND a.at_ps = f.start_ps
JOIN clock z ON z.plane = f.plane AND z.at_ps = f.end_ps
GROUP BY f.step_id, f.op_id;

INSERT INTO op_spans
SELECT plane, min(start_ps), max(end_ps), sum(self_ps::DOUBLE),
    if(count(device_offset_ps) = count(*), max(device_offset_ps + length_ps) - min(device_offset_ps), NULL)
FROM op_intervals GROUP BY plane;

CREATE VIEW gaps_between_ops AS
SELECT plane, start_ps + length_ps AS at_ps, lead(start_ps) OVER (PARTITION BY plane ORDER BY start_ps) - at_ps AS idle_ps
FROM merged('op_intervals') QUALIFY idle_ps > 0;

CREATE VIEW raw_step_ops AS
SELECT step_id, op_id, sum(occurrences::DOUBLE) AS occurrences, sum(length_ps::DOUBLE) / 1e3 AS total_time_ns,
    sum(self_ps::DOUBLE) / 1e3 AS self_time_ns
FROM op_intervals WHERE step_id IN (FROM itemized_steps) GROUP BY ALL ORDER BY step_id;
