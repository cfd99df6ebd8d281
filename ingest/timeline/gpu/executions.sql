-- Which execution of its program each event belongs to. Runs after work.sql.

-- Cuts each series into turns. Its anchor comes once a turn, after as many others as at first.
CREATE MACRO turns_of(units) AS TABLE
WITH anchors AS (
    SELECT series, place, place - lag(place) OVER (PARTITION BY series ORDER BY place) AS length
    FROM query_table(units) WHERE is_anchor
), rhythm AS (
    SELECT series, least(min(place), quantile_disc(length, 0.6)) - 1 AS lead,
        quantile_disc(length, 0.6) - lead AS rest, max(place) + max(length) AS next_place
    FROM anchors GROUP BY series
), cuts AS (
    -- Counted from the nearer end of the turn, so that an odd event moves no other.
    SELECT series, if(lead >= rest, place + rest, place - lead) AS place FROM anchors JOIN rhythm USING (series)
    UNION ALL SELECT series, next_place - lead FROM rhythm WHERE lead < rest
)
SELECT u.series, u.unit, coalesce(c.place, 0) AS turn
FROM query_table(units) u ASOF LEFT JOIN cuts c ON c.series = u.series AND u.place >= c.place;

-- The user's steps: on the host, else as XProf put them on the device.
CREATE TABLE markers AS
WITH on_host AS (FROM host_spans WHERE step IS NOT NULL)
SELECT row_number() OVER (ORDER BY plane, from_ps) AS marker, * FROM (
    SELECT p.plane, m.name, m.step, m.from_ps, m.to_ps, true AS on_host FROM on_host m, places p
    UNION ALL
    SELECT p.plane, m.name, try_cast(nullif(regexp_extract(m.name, '(\d+)$', 1), '') AS BIGINT),
        m.start_ps + p.shift_ps, m.start_ps + p.shift_ps + m.length_ps, false
    FROM gpu_steps m JOIN places p USING (device) WHERE NOT EXISTS (FROM on_host)
);

-- The device may run long after the host's marker has closed, so the moment of the launch counts.
CREATE TABLE launched AS
WITH looks AS (
    SELECT kind, if(module IS NULL, NULL, hash(module)) AS module, hash(op, scope, kernel, details) AS look,
        if(is_graph(op), hash(op), NULL) AS graph
    FROM kinds
), events AS (
    SELECT w.event, w.plane, w.program_id, w.thread, w.launch_ps, w.correlation, k.module, k.look,
        if(EXISTS (FROM markers WHERE on_host), coalesce(w.launch_ps, w.start_ps), w.start_ps) AS at_ps,
        if(w.correlation IS NULL, NULL, k.graph) AS graph
    FROM work w JOIN looks k USING (kind) WHERE w.program_id IS NOT NULL
), calls AS (
    SELECT thread, hash(regexp_replace(name, ':XLA GPU module$', '')) AS module, from_ps, to_ps
    FROM host_spans WHERE ends_with(name, ':XLA GPU module')
), launches AS (
    -- All the kernels of a graph have one launch.
    SELECT DISTINCT plane, thread, module, launch_ps, at_ps FROM events
), found AS (
    -- Some profilers put the driver's calls on lines of their own. With one device, the time is enough.
    SELECT e.*, if(e.at_ps <= m.to_ps, m.marker, NULL) AS marker,
        CASE WHEN e.launch_ps <= own.to_ps THEN own.from_ps
            WHEN e.launch_ps <= any_thread.to_ps AND (SELECT count(DISTINCT plane) FROM launches) = 1 THEN any_thread.from_ps
        END AS call_ps
    FROM launches e
    ASOF LEFT JOIN markers m ON m.plane = e.plane AND e.at_ps >= m.from_ps
    ASOF LEFT JOIN calls own ON own.thread = e.thread AND own.module = e.module AND e.launch_ps >= own.from_ps
    ASOF LEFT JOIN calls any_thread ON any_thread.module = e.module AND e.launch_ps >= any_thread.from_ps
), graphs AS (
    SELECT plane, graph, correlation, min(event) AS unit FROM events WHERE graph IS NOT NULL GROUP BY ALL
)
SELECT e.event, e.plane, e.program_id, hash(e.plane, e.program_id) AS series, f.marker, f.call_ps,
    coalesce(g.unit, e.event) AS unit, coalesce(e.graph, e.look) AS unit_kind
FROM events e JOIN found f ON f.plane = e.plane AND f.at_ps = e.at_ps AND f.launch_ps IS NOT DISTINCT FROM e.launch_ps
    AND f.thread IS NOT DISTINCT FROM e.thread AND f.module IS NOT DISTINCT FROM e.module
LEFT JOIN graphs g ON g.plane = e.plane AND g.graph = e.graph AND g.correlation = e.correlation;

-- A program's executions are the host's launches of it, else its repetitions. Kernels of no
-- program go by the markers.
CREATE TABLE methods AS
SELECT series, CASE WHEN count(call_ps) > count(*) / 2 THEN 'launch'
    WHEN any_value(program_id) = '' AND count(marker) > 0 THEN 'marker' ELSE 'repetition' END AS method
FROM launched GROUP BY series;

-- What runs least often runs once an execution; the rest is in loops, or is one op's several
-- kernels. A count that a single stray or missing event explains is passed over.
CREATE TABLE repeated AS
WITH units AS (
    SELECT series, unit, unit_kind, row_number() OVER (PARTITION BY series ORDER BY unit) AS place
    FROM launched JOIN methods USING (series) WHERE method = 'repetition' AND event = unit
), counts AS (
    SELECT series, unit_kind, count(*) AS times, min(place) AS place, max(place) AS last_place FROM units GROUP BY ALL
), support AS (
    SELECT series, times, count(*) AS kinds, arg_min(unit_kind, place) AS unit_kind,
        -- Kernels that ran once are set-up, unless they are most, or stand on both sides of the rest.
        count(*) * 2 >= sum(count(*)) OVER (PARTITION BY series)
            OR min(place) = 1 AND max(last_place) = max(max(last_place)) OVER (PARTITION BY series) AS encloses,
        lead(times) OVER (PARTITION BY series ORDER BY times) AS next_times
    FROM counts GROUP BY series, times
), anchors AS (
    SELECT series, arg_min(unit_kind, times) AS anchor FROM support
    WHERE next_times IS NULL OR if(times = 1, kinds > 1 AND encloses, kinds > 1 OR next_times > times + 1) GROUP BY series
)
SELECT u.*, u.unit_kind = a.anchor AS is_anchor FROM units u JOIN anchors a USING (series);

CREATE TABLE executed AS
WITH turns AS (
    SELECT e.*, m.method, CASE m.method WHEN 'repetition' THEN t.turn WHEN 'marker' THEN e.marker
        -- An event whose launch was lost goes with the one before it.
        ELSE last_value(e.call_ps IGNORE NULLS) OVER (PARTITION BY e.series ORDER BY e.event) END AS turn
    FROM launched e JOIN methods m USING (series) LEFT JOIN turns_of(repeated) t USING (series, unit)
)
SELECT event, marker, method = 'repetition' AS inferred, min(event) OVER (PARTITION BY series, turn) AS execution FROM turns;

DROP TABLE launched;

CREATE TABLE program_events AS
SELECT w.*, x.execution, x.marker, x.inferred,
    row_number() OVER (PARTITION BY x.execution, w.kind ORDER BY w.event) AS nth
FROM work w JOIN executed x USING (event);

DROP TABLE executed;

-- Executions of one signature hold the same kernels, so one of them is aligned for all.
CREATE TABLE runs AS
SELECT execution, plane, program_id, any_value(k.module) AS module, bool_or(inferred) AS inferred, mode(marker) AS marker,
    min(start_ps) AS start_ps, max(end_ps) AS end_ps, sum(end_ps - start_ps) AS busy_ps, count(*) AS events,
    arg_max(kind, event) AS last_kind, if(bool_or(k.in_graph), bit_xor(hash(kind, nth)), NULL) AS signature
FROM program_events JOIN (SELECT kind, module, is_graph(op) AS in_graph FROM kinds) k USING (kind) GROUP BY execution, plane, program_id;
