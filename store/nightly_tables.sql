-- What a history of runs needs beyond one analysis.

ALTER TABLE _stored.raw_format ADD COLUMN schema_digest VARCHAR;

ALTER TABLE _stored.runs ADD COLUMN commit VARCHAR; -- As given to ingest
ALTER TABLE _stored.runs ADD COLUMN run_at TIMESTAMP; -- Its place in the history, in UTC; NULL from format 1, where stored_at serves
ALTER TABLE _stored.runs ADD COLUMN content_id VARCHAR; -- Equal for runs of the same files, steps and options
ALTER TABLE _stored.runs ADD COLUMN input_shapes VARCHAR; -- The sizes of the program's arguments, whatever their order, layout and type (compiler)
ALTER TABLE _stored.runs ADD COLUMN step_shapes VARCHAR; -- The same of the steps' inputs, where the steps fit the program
ALTER TABLE _stored.runs ADD COLUMN samples_ns DOUBLE[]; -- The times that time_ns is the median of, evenly thinned to at most 1,000 (measured)
ALTER TABLE _stored.runs ADD COLUMN events_pruned BOOLEAN; -- True once prune has dropped its events and stats
ALTER TABLE _stored.runs ADD COLUMN analysis_version INTEGER; -- Raised when a release corrects how figures are worked out; NULL from formats 1 and 2
ALTER TABLE _stored.runs ADD COLUMN period_ns DOUBLE; -- Median time from one step's start to the next one's (measured)
ALTER TABLE _stored.runs ADD COLUMN period_samples_ns DOUBLE[]; -- Each such time, evenly thinned to at most 1,000 (measured)
ALTER TABLE _stored.runs ADD COLUMN time_is_partial BOOLEAN; -- The time is an estimate that leaves out ops or loop trips

-- The labels that a run was ingested with.
CREATE TABLE _stored.labels (
    run_id VARCHAR, -- The run
    key VARCHAR, -- Before the = sign
    value VARCHAR -- After it
);

-- The ops of the program that was analysed, per device and execution. It needs no timeline.
CREATE TABLE _stored.op_costs (
    run_id VARCHAR, -- The run
    name VARCHAR, -- As in this build; fusion.12 may be fusion.14 in the next
    kind VARCHAR, -- Such as matmul, vector, kernel, movement or collective
    structure VARCHAR, -- A hash of what it computes from which shapes; it survives renumbering
    shape VARCHAR, -- Its result, without the layout
    position INTEGER, -- Its place in the program, where the HLO is known
    scope VARCHAR, -- The path of JAX scopes
    source_line VARCHAR, -- file:line
    steps VARCHAR[], -- The steps that it does
    occurrences DOUBLE, -- In one execution
    flops BIGINT, -- Of all its occurrences (compiler)
    hbm_bytes BIGINT, -- Of all its occurrences (compiler)
    compiled_time_ns DOUBLE, -- Of all its occurrences (compiler)
    measured_time_ns DOUBLE, -- Median self time (measured)
    spread_ns DOUBLE -- Between the quartiles of that time over the executions (measured)
);

ALTER TABLE _stored.op_costs ADD COLUMN family VARCHAR; -- What a user would call ops like it: all-to-all, data formatting, sort, or a kernel's name
