-- From executions to steps. A device's steps do not overlap. Runs after executions.sql.

CREATE TABLE program_weights AS
SELECT program_id, any_value(module) AS module, sum(busy_ps) AS weight_ps FROM runs GROUP BY program_id;

-- With no markers, a step is one turn of the costliest program and of those that alternate with
-- it. Where another that matters runs once for every few of it, as an update does, that sets the pace.
CREATE TABLE paced AS
WITH unmarked AS (
    FROM runs WHERE plane NOT IN (SELECT plane FROM runs WHERE marker IS NOT NULL)
), programs AS (
    SELECT plane, program_id, count(*) AS times, min(execution) AS first, max(execution) AS last, sum(busy_ps) AS busy_ps
    FROM unmarked GROUP BY ALL
), main AS (
    FROM programs QUALIFY row_number() OVER (PARTITION BY plane ORDER BY busy_ps DESC, program_id) = 1
), members AS (
    SELECT DISTINCT r.plane, r.program_id FROM unmarked r JOIN main m USING (plane) WHERE r.execution BETWEEN m.first AND m.last
), anchors AS (
    SELECT p.plane, arg_min(p.program_id, (p.times, p.first)) AS anchor
    FROM programs p SEMI JOIN members USING (plane, program_id) JOIN main m USING (plane)
    WHERE p.program_id = m.program_id OR (
        p.times > 1 AND p.times < m.times AND m.times % p.times = 0 AND p.busy_ps >= m.busy_ps / 100
        AND p.last - p.first >= (m.last - m.first) / 3
    )
    GROUP BY p.plane
)
SELECT plane AS series, execution AS unit, program_id = anchor AS is_anchor,
    row_number() OVER (PARTITION BY plane ORDER BY execution) AS place
FROM unmarked SEMI JOIN members USING (plane, program_id) JOIN anchors USING (plane);

CREATE TABLE run_steps AS
SELECT r.execution, min(r.execution) OVER (PARTITION BY r.plane, r.marker, t.turn) AS step_id
FROM runs r LEFT JOIN turns_of(paced) t ON t.unit = r.execution WHERE r.marker IS NOT NULL OR t.turn IS NOT NULL;

CREATE TABLE loose_events AS FROM work WHERE program_id IS NULL;

-- A step begins with the copies that bring its input, if the device waits for those.
CREATE TABLE step_starts AS
WITH cores AS (
    SELECT s.step_id, r.plane, any_value(r.marker) AS marker, min(r.start_ps) AS first_ps, max(r.end_ps) AS last_ps,
        sum(r.events) AS events, arg_max(r.last_kind, r.end_ps) AS last_kind,
        arg_max(r.program_id, (w.weight_ps, r.program_id)) AS program_id
    FROM run_steps s JOIN runs r USING (execution) JOIN program_weights w USING (program_id) GROUP BY s.step_id, r.plane
), opened AS (
    SELECT c.*, m.name, m.step, m.to_ps AS marker_end_ps,
        coalesce(greatest(lag(c.last_ps) OVER (PARTITION BY c.plane ORDER BY c.step_id), m.from_ps), c.first_ps) AS earliest_ps
    FROM cores c LEFT JOIN markers m USING (marker)
)
SELECT s.*, least(s.first_ps, e.start_ps) AS start_ps
FROM opened s ASOF LEFT JOIN (FROM loose_events WHERE direction IS DISTINCT FROM 'to-host') e
    ON e.plane = s.plane AND s.earliest_ps <= e.start_ps;

CREATE TABLE loose_steps AS
SELECT e.*, s.step_id
FROM loose_events e
ASOF JOIN (SELECT *, lead(start_ps) OVER (PARTITION BY plane ORDER BY step_id) AS next_ps FROM step_starts) s
    ON s.plane = e.plane AND e.start_ps >= s.start_ps
WHERE s.next_ps IS NOT NULL OR e.start_ps <= greatest(s.last_ps, s.marker_end_ps);

-- The first of a series is warm-up, unless it is all there is. The last is cut off if it has
-- fewer events than any other, and ends on another kernel or has far fewer.
CREATE MACRO counted_of(turns) AS TABLE
WITH numbered AS (
    SELECT *, row_number() OVER by_time AS number, lead(start_ps) OVER by_time IS NULL AS is_last
    FROM query_table(turns) WINDOW by_time AS (PARTITION BY series ORDER BY start_ps, id)
), judged AS (
    SELECT *, events / min(events) FILTER (NOT is_last) OVER alike AS share, is_last AND coalesce(
        share < 1 AND last_kind != lag(last_kind) OVER (alike ORDER BY number) OR share < 0.9 AND number > 2, false
    ) AS is_cut
    FROM numbered WINDOW alike AS (PARTITION BY series, program_id)
)
SELECT id, number, NOT is_cut AND (number > 1 OR lead(is_cut, 1, true) OVER (PARTITION BY series ORDER BY number)) AS counted
FROM judged;

CREATE VIEW step_turns AS SELECT step_id AS id, plane AS series, program_id, start_ps, events, last_kind FROM step_starts;

CREATE TABLE step_marks AS
WITH steps AS (
    SELECT s.*, lead(s.start_ps) OVER (PARTITION BY s.plane ORDER BY s.step_id) AS following_ps,
        greatest(s.start_ps, least(greatest(s.last_ps, l.end_ps), following_ps)) AS end_ps
    FROM step_starts s LEFT JOIN (SELECT step_id, max(end_ps) AS end_ps FROM loose_steps GROUP BY ALL) l USING (step_id)
)
SELECT s.plane, s.step_id, s.name, s.start_ps, s.end_ps, s.end_ps - s.start_ps AS length_ps, s.program_id, w.module,
    s.marker IS NOT NULL AS marked, coalesce(s.step, c.number) AS step, c.counted, p.device, p.common_ns AS origin_ns,
    lead(s.start_ps) OVER (PARTITION BY s.plane, w.module ORDER BY s.step_id) AS next_ps
FROM steps s JOIN counted_of(step_turns) c ON c.id = s.step_id JOIN places p USING (plane) JOIN program_weights w USING (program_id);

-- A function that is compiled anew for each step is another program in each. The middle one stands for all.
CREATE TABLE recompiled AS
SELECT plane, module, count(*) AS steps,
    list(step_id ORDER BY length_ps) FILTER (counted AND next_ps IS NOT NULL) AS by_length, by_length[len(by_length) // 2 + 1] AS shown
FROM step_marks WHERE marked GROUP BY plane, module HAVING count(DISTINCT program_id) = steps AND steps > 2 AND by_length IS NOT NULL;

UPDATE step_marks s SET counted = s.step_id = r.shown FROM recompiled r WHERE r.plane = s.plane AND r.module = s.module;

-- Markers may also hold an evaluation. The typical step is one of those that take the most time.
CREATE TABLE typical_steps AS
WITH leads AS (
    SELECT program_id FROM step_marks WHERE counted GROUP BY ALL ORDER BY sum(length_ps) DESC, program_id LIMIT 1
)
SELECT *, count(*) OVER (PARTITION BY plane) AS steps FROM step_marks SEMI JOIN leads USING (program_id) WHERE counted;
