-- From the tables of pairs.sql to the time of each step, collective and device.

CREATE VIEW step_times AS
WITH busy AS (SELECT step_id, busy_ps / 1e3 AS busy_ns, infeed_ps / 1e3 AS infeed_ns FROM step_work)
SELECT s.device, s.step_id, s.step, s.name, s.marked, s.program_id, s.module,
    s.counted AND b.busy_ns IS NOT NULL AS counted,
    s.origin_ns, s.start_ps / 1e3 AS start_ns, s.length_ps / 1e3 AS duration_ns,
    (s.next_ps - s.start_ps) / 1e3 AS period_ns, b.busy_ns, b.infeed_ns,
    (z.active_ps - a.active_ps) / 1e3 AS active_ns,
    (s.end_ps - s.start_ps) / 1e3 - active_ns AS idle_ns,
    if(s.next_ps IS NULL, NULL, greatest(s.next_ps - s.end_ps - (n.active_ps - z.active_ps), 0) / 1e3) AS gap_ns,
    if(
        s.plane IN (SELECT plane FROM other_intervals WHERE kind = 'input'),
        (coalesce(n.input_ps, z.input_ps) - a.input_ps) / 1e3, NULL
    ) AS input_wait_ns,
    (z.barrier_ps - a.barrier_ps) / 1e3 AS barrier_ns, (z.compute_ps - a.compute_ps) / 1e3 AS compute_ns,
    (z.flight_ps - a.flight_ps) / 1e3 AS in_flight_ns, (z.hidden_ps - a.hidden_ps) / 1e3 AS hidden_ns,
    in_flight_ns - hidden_ns AS exposed_ns
FROM step_marks s LEFT JOIN busy b USING (step_id)
JOIN clock a ON a.plane = s.plane AND a.at_ps = s.start_ps
JOIN clock z ON z.plane = s.plane AND z.at_ps = s.end_ps
LEFT JOIN clock n ON n.plane = s.plane AND n.at_ps = s.next_ps;

CREATE VIEW collective_times AS
SELECT o.device, f.step_id, o.program_id, o.name AS op, f.occurrences, f.length_ps / 1e3 AS in_flight_ns,
    least(f.hidden_ps, f.length_ps) / 1e3 AS hidden_ns
FROM flight_sums f JOIN op_names o USING (op_id);

CREATE VIEW device_times AS
WITH by_steps AS (
    SELECT plane, min(start_ps) AS start_ps, max(end_ps) AS end_ps FROM step_marks WHERE marked GROUP BY plane
)
SELECT n.device,
    (
        coalesce(o.own_span_ps, o.end_ps - o.start_ps)
        + greatest(o.start_ps - s.start_ps, 0) + greatest(s.end_ps - o.end_ps, 0)
    ) / 1e3 AS span_ns,
    o.busy_ps / 1e3 AS busy_ns,
    -- A TPU runs one op at a time. Streams and threads overlap.
    if(starts_with(n.device, '/device:TPU'), least(busy_ns, span_ns), c.active_ps / 1e3) AS active_ns
FROM op_spans o LEFT JOIN by_steps s USING (plane)
JOIN (SELECT DISTINCT plane, device FROM op_names) n USING (plane)
LEFT JOIN (SELECT plane, max(active_ps) AS active_ps FROM clock GROUP BY plane) c USING (plane);
