-- Views for the questions about a whole profile. The comment after a column becomes its COMMENT.

-- One row per device, step and op (measured). It is emptied when a run's events are pruned.
CREATE VIEW step_ops AS
SELECT
    t.run_id, -- The run
    t.host, -- The device's host
    s.device, -- The plane's name
    s.step_id, -- Joins to step_times
    s.step, -- The step's number
    o.program_id, -- Op names repeat across programs
    o.name, -- Joins to ops
    t.occurrences, -- In this step
    t.total_time_ns, -- In this step, nested ops included
    t.self_time_ns -- In this step, nested ops left out
FROM _stored.step_op_times t
JOIN _stored.step_times s USING (run_id, host, step_id)
JOIN _stored.ops o USING (run_id, host, op_id);
