-- One host's events (extract.sql) on one clock, each with its program and its launch on the host.

CREATE MACRO is_graph(op) AS regexp_matches(coalesce(op, ''), '^command_buffer');

-- ROCm loses the op of a kernel now and then. Its other launches have it.
CREATE TABLE kinds AS
WITH known AS (
    SELECT kernel, details, any_value(op) AS op, any_value(module) AS module, any_value(program_id) AS program_id
    FROM gpu_kinds WHERE op IS NOT NULL GROUP BY kernel, details HAVING count(DISTINCT (op, program_id)) = 1
)
SELECT DISTINCT k.kind, k.kernel, k.details, r.family, coalesce(k.op, d.op) AS op, coalesce(k.module, d.module) AS module,
    coalesce(k.program_id, d.program_id, '') AS program_id,
    -- TensorFlow writes `name:Type`.
    nullif(regexp_replace(k.scope, ':[^/]*$', ''), '') AS scope
FROM gpu_kinds k JOIN kernel_families r USING (kernel)
LEFT JOIN known d ON k.op IS NULL AND r.family NOT IN ('copy', 'memset') AND d.kernel = k.kernel AND d.details = k.details;

CREATE MACRO direction_of(name) AS CASE
    WHEN regexp_matches(name, '(?i)H2D|HtoD') THEN 'from-host'
    WHEN regexp_matches(name, '(?i)D2H|DtoH') THEN 'to-host'
END;

CREATE TABLE work AS
WITH calls AS (
    SELECT correlation, min(from_ps) AS launch_ps, arg_min(thread, from_ps) AS thread, max(direction_of(name)) AS direction
    FROM host_spans WHERE correlation IS NOT NULL GROUP BY correlation
), placed AS (
    SELECT p.plane, e.stream, e.kind, e.start_ps + p.shift_ps AS start_ps, e.length_ps, e.correlation
    FROM gpu_events e JOIN places p USING (device)
    WHERE coalesce(e.start_ps + p.shift_ps < getvariable('until_ps'), true)
), usual AS (
    SELECT kind, min(length_ps) FILTER (length_ps > 0) AS least_ps, count(*) AS events FROM placed GROUP BY kind
), reach AS (
    SELECT max(at_ps) - min(at_ps) AS capture_ps
    FROM (SELECT start_ps AS at_ps FROM placed UNION ALL SELECT to_ps FROM host_spans)
), judged AS (
    SELECT e.*, u.least_ps, lead(e.start_ps, 2) OVER (PARTITION BY e.plane, e.stream ORDER BY e.start_ps) - e.start_ps AS room_ps,
        -- A stream runs in order: a kernel may overlap the next one, but hardly the one after.
        e.length_ps < 0 OR coalesce(
            e.length_ps > 10.0 * if(u.events > 1, u.least_ps, room_ps) AND e.length_ps > coalesce(room_ps, capture_ps), false
        ) AS is_impossible
    FROM placed e JOIN usual u USING (kind), reach
)
SELECT row_number() OVER (ORDER BY e.plane, e.start_ps, e.stream, e.kind) AS event, e.plane, e.stream, e.kind, e.start_ps,
    e.start_ps + if(e.is_impossible, if(e.least_ps < abs(e.length_ps) OR e.length_ps < 0, coalesce(e.least_ps, 0), 0), e.length_ps) AS end_ps,
    if(e.is_impossible, e.length_ps, NULL) AS impossible_ps, e.correlation, c.launch_ps, c.thread,
    -- On ROCm a copy is a kernel, and only the host's call says which way it goes.
    if(k.family = 'copy', coalesce(direction_of(k.kernel), c.direction), NULL) AS direction,
    -- The runtime's own copies are of no program.
    if(k.op IS NULL AND k.family IN ('copy', 'memset'), NULL, k.program_id) AS program_id
FROM judged e JOIN kinds k USING (kind) LEFT JOIN calls c USING (correlation);
