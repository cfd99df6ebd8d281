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
