-- What the host does in the `idle_gaps` of a device's `typical_steps`. `span_rules` is names.toml.
-- Runs after host_spans.sql.

CREATE TABLE span_names AS
SELECT n.name, arg_min(r.activity, r.position) AS activity, arg_min(r.role, r.position) AS role
FROM (SELECT DISTINCT name FROM host_events) n JOIN span_rules r ON regexp_matches(n.name, r.pattern) GROUP BY n.name;

-- Only the thread that runs the user's loop can stall the device, and the runtime's copying for it.
CREATE TABLE loop_spans AS
WITH spans AS (
    FROM host_spans JOIN span_names USING (name) WHERE to_ps > from_ps
), loop AS (
    SELECT thread FROM spans GROUP BY thread
    HAVING count(step) + count(*) FILTER (activity = 'launch') > 0
    ORDER BY count(step) DESC, count(*) FILTER (role = 'call') DESC, count(*) FILTER (activity = 'launch') DESC, thread LIMIT 1
)
SELECT row_number() OVER (ORDER BY from_ps, to_ps DESC, name) AS span, name, activity, role, from_ps, to_ps
FROM spans WHERE step IS NULL AND (role = 'staging' OR thread IN (FROM loop));

-- Each layer's spans, cut so that they do not overlap.
CREATE TABLE layers AS
WITH calls AS (
    FROM loop_spans WHERE role IN ('call', 'runtime')
), outside AS (
    -- What the runtime records within its own spans is not the user's.
    SELECT s.* FROM (FROM loop_spans WHERE role IN ('annotation', 'frame')) s
    ASOF LEFT JOIN (SELECT span, max(to_ps) OVER (ORDER BY span) AS reached_ps FROM calls) c ON s.span >= c.span
    WHERE s.to_ps > coalesce(c.reached_ps, s.from_ps)
), outermost AS (
    -- Of Python's frames, those that the loop itself calls: the outermost that launch nothing.
    SELECT * FROM (
        SELECT s.* FROM (FROM outside WHERE role = 'frame') s ASOF LEFT JOIN (FROM calls WHERE role = 'call') c ON s.span <= c.span
        WHERE c.from_ps IS NULL OR c.from_ps >= s.to_ps
        UNION ALL FROM loop_spans WHERE role = 'staging'
    )
    QUALIFY to_ps > coalesce(max(to_ps) OVER (PARTITION BY role ORDER BY span ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), from_ps)
), edges AS (
    SELECT role AS layer, span, unnest([from_ps, to_ps]) AS at_ps, unnest([1, -1]) AS change
    FROM (FROM calls UNION ALL FROM outermost UNION ALL FROM outside WHERE role = 'annotation')
), depths AS (
    SELECT *, row_number() OVER by_time AS edge, sum(change) OVER by_time AS depth FROM edges
    WINDOW by_time AS (PARTITION BY layer ORDER BY at_ps, change, span * change ROWS UNBOUNDED PRECEDING)
), innermost AS (
    -- It is the last span that opened at this depth.
    SELECT layer, at_ps, edge, max(if(change = 1, span, NULL)) OVER (PARTITION BY layer, depth ORDER BY edge) AS span FROM depths
)
SELECT layer, at_ps, arg_max(coalesce(span, 0), edge) AS span FROM innermost GROUP BY layer, at_ps;

CREATE TABLE open_spans AS
SELECT m.at_ps, max(l.span) FILTER (m.layer = 'annotation') AS annotation, max(l.span) FILTER (m.layer = 'runtime') AS runtime,
    max(l.span) FILTER (m.layer = 'staging') AS staging, max(l.span) FILTER (m.layer = 'frame') AS frame,
    max(l.span) FILTER (m.layer = 'call') AS call
FROM (FROM (SELECT DISTINCT at_ps FROM layers), (SELECT DISTINCT layer FROM layers)) m
ASOF JOIN layers l ON l.layer = m.layer AND m.at_ps >= l.at_ps GROUP BY m.at_ps;

-- The span that each stretch of the host's time goes by.
CREATE TABLE stretches AS
SELECT o.at_ps,
    coalesce(a.name, if(r.activity = 'input', r.name, s.name), if(r.activity != 'launch', r.name, c.name), r.name, f.name) AS name,
    CASE WHEN r.activity = 'input' OR (coalesce(r.activity, c.activity) IS NULL AND 'input' IN (a.activity, f.activity)) THEN 'input'
        ELSE coalesce(s.activity, r.activity, c.activity, 'other') END AS activity,
    nullif(regexp_extract(f.name, '^\$(\S+:\d+) ', 1), '') AS source_line
FROM open_spans o LEFT JOIN loop_spans a ON a.span = o.annotation LEFT JOIN loop_spans r ON r.span = o.runtime
LEFT JOIN loop_spans s ON s.span = o.staging LEFT JOIN loop_spans f ON f.span = o.frame
LEFT JOIN loop_spans c ON c.span = o.call;

-- The last step has no gap after it, so it is used only if there is no other.
CREATE TABLE idle_steps AS
SELECT plane, device, step_id, start_ps, coalesce(next_ps, end_ps) AS end_ps FROM typical_steps
QUALIFY next_ps IS NOT NULL OR count(next_ps) OVER (PARTITION BY plane) = 0;

CREATE VIEW idle_spans AS
WITH cuts AS (
    SELECT plane, at_ps FROM idle_gaps
    UNION SELECT plane, at_ps + idle_ps FROM idle_gaps
    UNION SELECT plane, at_ps FROM stretches, (SELECT DISTINCT plane FROM idle_steps)
), pieces AS (
    SELECT s.device, s.step_id, h.name, coalesce(h.activity, 'other') AS activity, min(h.source_line) AS source_line,
        sum(c.length_ps)::DOUBLE AS idle_ps
    FROM (SELECT *, lead(at_ps) OVER (PARTITION BY plane ORDER BY at_ps) - at_ps AS length_ps FROM cuts) c
    ASOF JOIN idle_gaps g ON g.plane = c.plane AND c.at_ps >= g.at_ps
    ASOF JOIN idle_steps s ON s.plane = c.plane AND c.at_ps >= s.start_ps
    ASOF LEFT JOIN stretches h ON c.at_ps >= h.at_ps
    WHERE c.at_ps < g.at_ps + g.idle_ps AND c.at_ps < s.end_ps GROUP BY 1, 2, 3, 4
), whole AS (
    SELECT device, count(*) AS steps, median(coalesce(idle_ps, 0)) AS idle_ps, min(start_ps) AS start_ps, max(end_ps) AS end_ps
    FROM idle_steps LEFT JOIN (SELECT step_id, sum(idle_ps) AS idle_ps FROM pieces GROUP BY ALL) USING (step_id) GROUP BY device
), typical AS (
    SELECT device, name, activity, min(source_line) AS source_line,
        median(p.idle_ps) * if(count(*) >= any_value(w.steps) / 2, 1, 1e-3) * count(*) AS weight
    FROM pieces p JOIN whole w USING (device) GROUP BY device, name, activity
), calls AS (
    -- JAX records a call twice, one within the other.
    SELECT w.device, s.name, count(*) / any_value(w.steps) AS calls_per_step
    FROM (FROM loop_spans QUALIFY from_ps >= coalesce(lag(to_ps) OVER (PARTITION BY name ORDER BY span), from_ps)) s
    JOIN whole w ON s.from_ps BETWEEN w.start_ps AND w.end_ps GROUP BY ALL
)
SELECT t.device, t.name, t.activity, c.calls_per_step, t.source_line,
    w.idle_ps * t.weight / sum(t.weight) OVER (PARTITION BY t.device) / 1e3 AS idle_ns
FROM typical t JOIN whole w USING (device) LEFT JOIN calls c USING (device, name)
QUALIFY idle_ns >= 1 ORDER BY t.device, idle_ns DESC, t.name;
