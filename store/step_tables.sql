-- What a step holds on a GPU, where it is many launches on several streams.

ALTER TABLE _stored.ops ADD COLUMN time_per_step_ns DOUBLE; -- Its part of a typical step. A moment counts once: for compute, else a collective, else a transfer. NULL on a TPU
ALTER TABLE _stored.ops ADD COLUMN occurrences_per_step DOUBLE; -- In a typical step; NULL on a TPU

-- What the host was doing while a device was idle, in a typical step (measured).
CREATE TABLE _stored.idle_spans (
    run_id VARCHAR, -- The run
    host VARCHAR, -- The device's host
    device VARCHAR, -- The device that was idle
    name VARCHAR, -- The host's span, such as a DataLoader's; NULL where none was recorded
    activity VARCHAR, -- input, transfer, launch, wait or other
    calls_per_step DOUBLE, -- How often the span occurs in a step
    idle_ns DOUBLE, -- The device's idle time that it fills. A device's rows add up to a step's idle time
    source_line VARCHAR -- The user's file:line, where the profile has it
);

ALTER TABLE _stored.executions ADD COLUMN active_ns DOUBLE; -- On a GPU in an XLA profile, the time in which its kernels run, with a moment counted once
ALTER TABLE _stored.devices ADD COLUMN memory_bytes BIGINT; -- The memory size that the profile states

-- The kernels, copies and memsets of each op in an XLA profile of a GPU (measured).
CREATE TABLE _stored.op_kernels (
    run_id VARCHAR, -- The run
    host VARCHAR, -- The device's host
    device VARCHAR, -- The plane's name
    program_id VARCHAR, -- Joins to ops
    op VARCHAR, -- Joins to ops.name
    name VARCHAR, -- The kernel's name. It has a row for each shape of launch
    kind VARCHAR, -- Its op's: kernel, collective, or transfer to or from the host
    launches BIGINT, -- Over the whole capture
    total_time_ns DOUBLE, -- Over the whole capture
    metrics STRUCT(name VARCHAR, value DOUBLE)[] -- Of one launch: its grid, registers and shared memory, or a copy's bytes
);

-- When each op ran, on the clock of executions and step_times. Filled only for a picture of a step.
CREATE TABLE _stored.raw_op_spans (
    run_id VARCHAR, host VARCHAR, device VARCHAR, program_id VARCHAR, name VARCHAR,
    start_ns DOUBLE, duration_ns DOUBLE, is_async BOOLEAN
);
