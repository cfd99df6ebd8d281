-- From one host's intervals (intervals.sql) and the programs' collectives to each step's time, each
-- op's time in it, and each collective's time in flight. This is what each op is, and the tables
-- that clock.sql or the Cython sweep fills for steps.sql.

CREATE TABLE pairs AS
SELECT DISTINCT ON (s.op_id) s.op_id, s.plane, s.program_id, s.name, c.is_async, c.paired_by, d.op_id AS done_id,
    -- On a TPU a start only issues the transfer, so with no done its end is unknown.
    c.is_async AND d.op_id IS NULL AND starts_with(s.device, '/device:TPU') AS is_open
FROM collectives c JOIN op_names s ON s.program_id = c.program_id AND s.name = c.op
LEFT JOIN op_names d ON d.plane = s.plane AND d.program_id = c.program_id AND d.name = c.done_op
ORDER BY done_id, is_async, paired_by;

-- Without an operand that leads from done to start, the `Async XLA Ops` line is the better witness.
CREATE TABLE spanned AS
SELECT p.op_id, a.* FROM other_intervals a JOIN pairs p ON p.plane = a.plane AND p.name = a.op
WHERE a.kind = 'async' AND p.is_async AND p.paired_by IS DISTINCT FROM 'operand'
    AND coalesce(a.program_id, p.program_id) = p.program_id;

-- Containers, collectives and waits hide no communication.
CREATE TABLE not_compute AS
SELECT op_id FROM op_names
WHERE regexp_matches(coalesce(category, ''), '^(while|call|conditional|infeed|outfeed)$|-(start|update|done)$|^host ')
    OR regexp_matches(name, '^(while|call|conditional|infeed|outfeed|send|recv)([.\d]*)$|-(start|update|done)([.\d]*)$')
        AND NOT starts_with(name, 'dynamic')
UNION SELECT op_id FROM pairs UNION SELECT done_id FROM pairs WHERE done_id IS NOT NULL;

CREATE VIEW infeeds AS SELECT op_id FROM op_names WHERE starts_with(coalesce(category, name), 'infeed');

-- Those whose ops are wanted one by one.
CREATE VIEW itemized_steps AS
SELECT step_id FROM step_marks WHERE step BETWEEN getvariable('first_step') AND getvariable('last_step');

-- Where a step begins or ends, at the least: how much of each kind of time has passed.
CREATE TABLE clock (
    plane BIGINT, at_ps BIGINT, active_ps BIGINT, compute_ps BIGINT, flight_ps BIGINT, hidden_ps BIGINT,
    input_ps BIGINT, barrier_ps BIGINT
);

CREATE TABLE step_work (step_id BIGINT, busy_ps DOUBLE, infeed_ps DOUBLE);

CREATE TABLE flight_sums (step_id BIGINT, op_id BIGINT, occurrences BIGINT, length_ps DOUBLE, hidden_ps DOUBLE);

-- `own_span_ps` is by the device's clock, where every op has that.
CREATE TABLE op_spans (plane BIGINT, start_ps BIGINT, end_ps BIGINT, busy_ps DOUBLE, own_span_ps BIGINT);
