-- What other vendors' profilers export. Their runs fill devices, executions, ops and counters too.

-- The tool that a run's files are from. A run with no row here is from XLA.
CREATE TABLE _stored.exports (
    run_id VARCHAR, -- The run
    platform VARCHAR, -- nvidia, intel, tenstorrent, ascend or apple
    tool VARCHAR, -- The profiler, such as nsight-compute
    program_id VARCHAR -- The program that is analysed unless --module names another
);

-- One row per device, kernel and shape of launch. A row of ops is the sum of the tasks of that name.
CREATE TABLE _stored.tasks (
    run_id VARCHAR, -- The run
    task_id INTEGER, -- The task's number within the run
    device VARCHAR, -- Joins to devices
    program_id VARCHAR, -- The process, where the export tells several apart
    name VARCHAR, -- As the tool spells it; joins to ops.name
    family VARCHAR, -- The type of op, which tasks of other shapes share
    kind VARCHAR, -- kernel, collective or transfer; stage or queue within a pipeline; host for a call on the CPU
    shape VARCHAR, -- The grid and block, or the operands' shapes
    scope VARCHAR, -- The path of the ranges or signposts around it
    source_line VARCHAR, -- file:line
    launches BIGINT, -- Over the whole capture
    total_time_ns DOUBLE, -- Over the whole capture (measured)
    launches_per_execution DOUBLE, -- Median over the counted executions
    time_per_execution_ns DOUBLE, -- Its part of an execution: a transfer or a collective counts only where no kernel hides it
    limiter VARCHAR, -- The busiest unit, where the tool names one
    metrics MAP(VARCHAR, DOUBLE) -- Of the mean launch; each name ends in its unit
);

-- Each launch of a task, or each row of a summary (measured).
CREATE TABLE _stored.launches (
    run_id VARCHAR, -- The run
    task_id INTEGER, -- Joins to tasks
    start_ns DOUBLE, -- From the export's first launch; NULL where the tool gives no timeline
    duration_ns DOUBLE, -- Of all the launches in this row
    launches BIGINT, -- Above 1 for a row of a summary
    execution BIGINT -- Joins to executions; NULL outside all of them
);

-- The edges of a pipeline's graph.
CREATE TABLE _stored.dataflow (
    run_id VARCHAR, -- The run
    graph VARCHAR, -- The graph that the edge is in
    producer VARCHAR, -- An op or a queue; joins to tasks.name
    consumer VARCHAR, -- An op or a queue; joins to tasks.name
    operand INTEGER, -- Which of the consumer's inputs it is
    bytes_per_s DOUBLE, -- Over all the cores at the op's end of it (measured)
    transfer_tiles INTEGER, -- The fewest tiles that one of its pipes moves at a time (compiler)
    link VARCHAR, -- noc, dram, host or ethernet
    channels INTEGER[] -- The DRAM channel of each of a queue's buffers
);

ALTER TABLE _stored.tasks ADD COLUMN host VARCHAR; -- The rank, such as rank0, in a run of several; joins to devices

-- One row per device and call of a PyTorch operator in a typical step. A device's rows add up to its step (measured).
CREATE TABLE _stored.operator_calls (
    run_id VARCHAR, -- The run
    host VARCHAR, -- The rank, in a run of several
    device VARCHAR, -- Joins to devices
    program_id VARCHAR, -- Joins to tasks
    position BIGINT, -- The order in which the host made the calls, from 0
    operator VARCHAR, -- Such as aten::addmm; NULL for a kernel that no recorded operator launched
    inputs STRUCT(position INTEGER, type VARCHAR, dims BIGINT[], strides BIGINT[], value VARCHAR)[], -- Its arguments, with an entry for each tensor of a list; NULL without record_shapes
    inputs_inferred BOOLEAN, -- An optimizer's lists were too long for the trace, so their size is from its kernels' grids and the gradients
    scope VARCHAR, -- The path of modules and annotations; in the backward pass, that of the forward operator
    phase VARCHAR, -- forward, backward, recompute or other
    source_line VARCHAR, -- The user's file:line, where stacks were recorded
    collective VARCHAR, -- Its kind, such as all-reduce, if it communicates
    size_bytes BIGINT, -- Of one run: what a copy or a memset moves, or a collective's size as in collectives
    group_size BIGINT, -- How many devices take part in a collective
    runs BIGINT, -- Above 1 only where there is no operator
    time_ns DOUBLE, -- Its part of a step: a copy or a collective counts only where no kernel hides it
    tasks STRUCT(task_id INTEGER, launches BIGINT, time_ns DOUBLE)[] -- What it launched, the costliest first
);
