-- The host's spans and the `idle_gaps` in a device's middle `typical_steps`, for host_loop.py.
-- Runs after host_spans.sql.

-- The last step has no gap after it, so it is used only if there is no other.
CREATE TABLE idle_steps AS
SELECT plane, device, step_id, start_ps, coalesce(next_ps, end_ps) AS end_ps FROM typical_steps
QUALIFY next_ps IS NOT NULL OR count(next_ps) OVER (PARTITION BY plane) = 0;

-- Those whose idle time is nearest to the median.
CREATE TABLE middle_steps AS
WITH gaps AS (
    SELECT *, sum(idle_ps) OVER (PARTITION BY plane ORDER BY at_ps ROWS UNBOUNDED PRECEDING) AS through_ps FROM idle_gaps
), steps AS (
    SELECT s.plane, s.device, s.start_ps, s.end_ps,
        sum(s.sign * coalesce(g.through_ps - greatest(g.at_ps + g.idle_ps - s.edge_ps, 0), 0)) AS idle_ps
    FROM (SELECT *, unnest([start_ps, end_ps]) AS edge_ps, unnest([-1, 1]) AS sign FROM idle_steps) s
    ASOF LEFT JOIN gaps g ON g.plane = s.plane AND s.edge_ps >= g.at_ps GROUP BY ALL
)
FROM steps QUALIFY abs(2 * row_number() OVER (PARTITION BY plane ORDER BY idle_ps, start_ps) - 1 - count(*) OVER (PARTITION BY plane))
    <= getvariable('middle_width');

CREATE VIEW middle_gaps AS
SELECT s.device, s.start_ps, g.gaps FROM middle_steps s LEFT JOIN (
    SELECT s.plane, s.start_ps, list((greatest(g.at_ps, s.start_ps) / 1e3, least(g.at_ps + g.idle_ps, s.end_ps) / 1e3) ORDER BY g.at_ps) AS gaps
    FROM idle_gaps g JOIN middle_steps s ON s.plane = g.plane AND g.at_ps < s.end_ps AND g.at_ps + g.idle_ps > s.start_ps GROUP BY ALL
) g USING (plane, start_ps);

-- Only the thread that runs the user's loop can stall the device, and the runtime's copying for it.
CREATE TABLE loop_thread AS
SELECT thread FROM host_spans JOIN span_names USING (name) WHERE to_ps > from_ps GROUP BY thread
HAVING count(step) + count(*) FILTER (activity = 'launch') > 0
ORDER BY count(step) DESC, count(*) FILTER (role = 'call') DESC, count(*) FILTER (activity = 'launch') DESC, thread LIMIT 1;

CREATE VIEW all_loop_spans AS
SELECT name, activity, role, from_ps, to_ps FROM host_spans JOIN span_names USING (name)
WHERE to_ps > from_ps AND step IS NULL AND role != 'detail' AND (role = 'staging' OR thread = (FROM loop_thread));

-- Python's frames are most of the spans. They matter near a middle step, or a frame that reads input.
CREATE TABLE loop_spans AS
WITH windows AS (
    SELECT start_ps AS from_ps, end_ps AS to_ps FROM middle_steps
    UNION ALL SELECT from_ps, to_ps FROM all_loop_spans WHERE getvariable('with_input') AND role = 'frame' AND activity = 'input'
), grid AS (
    SELECT greatest(max(to_ps - from_ps) // 16, 1) AS cell_ps FROM windows
), near AS (
    SELECT unnest(generate_series(try_cast(from_ps // cell_ps - 1 AS BIGINT), try_cast(to_ps // cell_ps AS BIGINT))) FROM windows, grid
)
SELECT row_number() OVER (ORDER BY from_ps, to_ps DESC, name) AS span, s.* FROM all_loop_spans s, grid
WHERE role != 'frame' OR to_ps - from_ps > cell_ps OR from_ps // cell_ps IN (FROM near);

-- Those that may give a name to a moment in a middle step, or in the work on the input.
CREATE VIEW telling_spans AS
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
), windows AS (
    SELECT from_ps, max(to_ps) OVER (ORDER BY from_ps) AS reached_ps FROM (
        SELECT start_ps AS from_ps, end_ps AS to_ps FROM middle_steps
        UNION ALL SELECT from_ps, to_ps FROM loop_spans WHERE getvariable('with_input') AND activity IN ('input', 'transfer')
    )
)
SELECT s.* FROM (FROM calls UNION ALL FROM outermost UNION ALL FROM outside WHERE role = 'annotation') s
ASOF JOIN windows w ON s.to_ps > w.from_ps WHERE w.reached_ps > s.from_ps;

-- JAX records a call twice, one within the other.
CREATE MACRO calls_per_step(names) AS TABLE
WITH calls AS (
    FROM all_loop_spans WHERE name IN (SELECT name FROM query_table(names))
    QUALIFY from_ps >= coalesce(lag(to_ps) OVER (PARTITION BY name ORDER BY from_ps, to_ps DESC), from_ps)
)
SELECT w.device, s.name, count(*) / any_value(w.steps) FROM calls s
JOIN (SELECT device, count(*) AS steps, min(start_ps) AS start_ps, max(end_ps) AS end_ps FROM idle_steps GROUP BY device) w
    ON s.from_ps BETWEEN w.start_ps AND w.end_ps GROUP BY ALL;
