-- Tables for the questions about a whole profile. The comment after a column becomes its COMMENT.

-- The static peak of each module in each memory space, on one device (compiler).
CREATE TABLE _stored.memory_peaks (
    run_id VARCHAR, -- The run
    module_id INTEGER, -- Joins to hlo_modules
    module VARCHAR, -- The program's name
    program_id VARCHAR, -- Joins to ops and executions
    memory_space BIGINT, -- 0 HBM, 1 VMEM, 5 host
    peak_bytes BIGINT, -- The indefinite allocations and the highest heap, as in XProf's Memory Viewer
    unpadded_peak_bytes BIGINT, -- The same buffers without their tiles' padding
    indefinite_bytes BIGINT, -- Arguments, outputs and constants
    total_bytes BIGINT, -- All allocations but the thread-local ones, as in XProf's get_peak_allocations
    untraced_bytes BIGINT, -- Temporary allocations outside the replayed heap: in the total, not in the peak
    argument_bytes BIGINT, -- Allocations that are arguments
    output_bytes BIGINT, -- Allocations that are outputs; a donated argument is both
    peak_position BIGINT, -- Joins to memory_timeline; NULL with no heap
    peak_instruction VARCHAR -- The instruction that first reaches the peak
);

-- Memory in use along a module's schedule (compiler).
CREATE TABLE _stored.memory_timeline (
    run_id VARCHAR, -- The run
    module_id INTEGER, -- Joins to memory_peaks
    memory_space BIGINT, -- 0 HBM, 1 VMEM, 5 host
    position BIGINT, -- The order in the program, from 0; it is not time
    instruction VARCHAR, -- It takes or frees memory here
    size_bytes BIGINT -- The most in use while it runs, indefinite allocations included
);

-- Every buffer that is alive at a static peak. They add up to it (compiler).
CREATE TABLE _stored.peak_buffers (
    run_id VARCHAR, -- The run
    module_id INTEGER, -- Joins to memory_peaks
    memory_space BIGINT, -- 0 HBM, 1 VMEM, 5 host
    buffer BIGINT, -- Joins to buffers
    role VARCHAR, -- parameter, output, constant or temporary
    donated BOOLEAN, -- An argument whose memory an output takes over
    size_bytes BIGINT, -- With padding
    unpadded_bytes BIGINT, -- Elements times their size
    instruction VARCHAR, -- The instruction that defines it
    shape_index BIGINT[], -- Which part of a tuple it is
    shape VARCHAR, -- With layout and tiles
    opcode VARCHAR, -- The instruction's
    scope VARCHAR, -- The instruction's op name: a path of JAX scopes, or an argument's name
    source_line VARCHAR -- file:line
);

-- The health of each timeline file.
CREATE TABLE _stored.timelines (
    run_id VARCHAR, -- The run
    source_id INTEGER, -- Joins to sources
    host VARCHAR, -- The host that it was captured on
    started_ns BIGINT, -- When the profiler started, from the epoch, where the lines count from that moment
    dropped_events BOOLEAN, -- The profiler lost events, so time without an op need not be idle time
    cut_short BOOLEAN, -- A JSON trace that stops at a million events
    notes VARCHAR[] -- The profiler's own errors and warnings
);

-- Every line of every plane. A plane with no lines has one row, whose line is NULL.
CREATE TABLE _stored.timeline_lines (
    run_id VARCHAR, -- The run
    host VARCHAR, -- The host that it was captured on
    plane VARCHAR, -- A device or a host
    plane_number INTEGER, -- The plane's order in its file
    line VARCHAR, -- A thread, a stream, or a line such as XLA Ops
    line_id BIGINT, -- As in the file; ids may repeat
    events BIGINT, -- How many it has
    event_kinds BIGINT, -- How many different ones it has
    span_ns DOUBLE -- From the first start to the last end
);

-- The events of each line, by name (measured).
CREATE TABLE _stored.event_kinds (
    run_id VARCHAR, -- The run
    host VARCHAR, -- The host that it was captured on
    plane VARCHAR, -- A device or a host
    line VARCHAR, -- Threads of one name are counted together
    name VARCHAR, -- The events' name
    events BIGINT, -- How many there are
    total_time_ns DOUBLE -- Their durations, nested events included
);

-- The stats of each plane, by name.
CREATE TABLE _stored.stat_kinds (
    run_id VARCHAR, -- The run
    host VARCHAR, -- The host that it was captured on
    plane VARCHAR, -- A device or a host
    name VARCHAR, -- The stat's name
    owner VARCHAR, -- What carries it: event, metadata or plane
    stats BIGINT, -- How many there are
    value VARCHAR -- For a plane's stat, its value
);

-- One row per device and step. With no Steps line, each execution of a program is a step (measured).
CREATE TABLE _stored.step_times (
    run_id VARCHAR, -- The run
    host VARCHAR, -- The device's host
    device VARCHAR, -- The plane's name
    step_id BIGINT, -- Unique within the host; joins to collective_times
    step BIGINT, -- The number in the marker's name, else the count from 1
    name VARCHAR, -- The marker's name
    marked BOOLEAN, -- From the Steps line; false for an execution
    program_id VARCHAR, -- Of the programs in it, the one whose module costs most over the capture
    module VARCHAR, -- That program's name
    counted BOOLEAN, -- False for the warm-up, and for a step that the capture may have cut
    origin_ns BIGINT, -- The timestamp of the plane's earliest line
    start_ns DOUBLE, -- From that origin
    duration_ns DOUBLE, -- From its start to its end
    period_ns DOUBLE, -- From its start to that of its module's next step
    busy_ns DOUBLE, -- The sum of its ops' self times; concurrent ops count twice
    active_ns DOUBLE, -- The time in which any op runs
    idle_ns DOUBLE, -- The time inside it in which no op runs
    gap_ns DOUBLE, -- The time from its end to the next one's start in which no op runs
    infeed_ns DOUBLE, -- In infeed ops
    input_wait_ns DOUBLE, -- Idle and gap while the host fetches or sends input; NULL with no such host events
    barrier_ns DOUBLE, -- Idle at a barrier, waiting for the other devices
    compute_ns DOUBLE, -- The union of its ops but containers, collectives and waits
    in_flight_ns DOUBLE, -- The union of its collectives in flight
    hidden_ns DOUBLE, -- In flight while compute runs
    exposed_ns DOUBLE -- In flight while no compute runs
);

-- Each device's time over the whole capture (measured).
CREATE TABLE _stored.device_times (
    run_id VARCHAR, -- The run
    host VARCHAR, -- The device's host
    device VARCHAR, -- The plane's name
    span_ns DOUBLE, -- From the first start to the last end of its ops and step markers
    busy_ns DOUBLE, -- The sum of its ops' self times; concurrent ops count twice
    active_ns DOUBLE -- The time in which any op runs; the rest of the span is idle
);

CREATE TABLE _stored.raw_step_ops (
    run_id VARCHAR, host VARCHAR, step_id BIGINT, op_id BIGINT, occurrences BIGINT,
    total_time_ns DOUBLE, self_time_ns DOUBLE
);

-- The same, up to 32 in a row. An empty `total_ps` is as `self_ps`, and empty `occurrences` are 1.
CREATE TABLE _stored.raw_step_op_batches (
    run_id VARCHAR, host VARCHAR, step_id BIGINT, op_ids INTEGER[], self_ps BIGINT[], total_ps BIGINT[],
    occurrences BIGINT[]
);

-- Each collective of each program, once however it is wrapped or split (compiler).
CREATE TABLE _stored.collectives (
    run_id VARCHAR, -- The run
    module_id INTEGER, -- Joins to hlo_modules, where the program has HLO
    program_id VARCHAR, -- Joins to ops and collective_times
    op VARCHAR, -- The op that is the collective, or that starts it
    done_op VARCHAR, -- The op that waits for it
    paired_by VARCHAR, -- operand where the HLO leads from done to start, else order
    kind VARCHAR, -- all-reduce, all-gather, reduce-scatter, all-to-all, collective-permute...
    is_async BOOLEAN, -- It has a start and a done
    core VARCHAR, -- TensorCore or SparseCore
    network VARCHAR, -- ICI, or DCN between slices
    size_bytes BIGINT, -- On one device, unpadded: the result of an all-gather, else the operands
    group_size BIGINT, -- How many devices take part together
    groups_id INTEGER, -- Joins to replica_groups; NULL where the groups are not known
    scope VARCHAR, -- The path of JAX scopes
    source_line VARCHAR -- file:line
);

-- Each different grouping of devices that a module's collectives use (compiler).
CREATE TABLE _stored.replica_groups (
    run_id VARCHAR, -- The run
    module_id INTEGER, -- Joins to collectives
    groups_id INTEGER, -- Joins to collectives
    members BIGINT[][], -- Each group's positions in the device assignment; empty for all devices
    axis_names VARCHAR[] -- The mesh axes that vary, where the HLO has the user's names for them
);

-- The mesh that a program was compiled for, where the profile says.
CREATE TABLE _stored.mesh_axes (
    run_id VARCHAR, -- The run
    module_id INTEGER, -- Joins to hlo_modules; NULL for the whole run
    position INTEGER, -- From 0, the slowest-varying axis first
    name VARCHAR, -- The axis
    size BIGINT -- Devices along it
);

-- One row per device, step and collective. Collectives overlap one another (measured).
CREATE TABLE _stored.collective_times (
    run_id VARCHAR, -- The run
    host VARCHAR, -- The device's host
    device VARCHAR, -- The plane's name
    step_id BIGINT, -- Joins to step_times; NULL outside all steps
    program_id VARCHAR, -- Joins to collectives
    op VARCHAR, -- Joins to collectives
    occurrences BIGINT, -- How often it ran to its end
    in_flight_ns DOUBLE, -- From the beginning of start to the end of done
    hidden_ns DOUBLE -- The part of that in which compute ran
);

-- More of the same, up to 32 in a row. An empty `hidden_ps` is 0, and empty `occurrences` are 1.
CREATE TABLE _stored.raw_flight_batches (
    run_id VARCHAR, host VARCHAR, step_id BIGINT, op_ids INTEGER[], in_flight_ps BIGINT[], hidden_ps BIGINT[],
    occurrences BIGINT[]
);

-- The ops of each SparseCore. Their time is never added to a TensorCore's (measured).
CREATE TABLE _stored.sparsecore_ops (
    run_id VARCHAR, -- The run
    host VARCHAR, -- The device's host
    device VARCHAR, -- The TensorCore's plane
    core VARCHAR, -- The SparseCore's plane
    program_id VARCHAR, -- As the op states it
    name VARCHAR, -- The HLO instruction's name
    category VARCHAR, -- The profile's hlo_category
    started_by VARCHAR, -- The TensorCore op that offloaded it
    occurrences BIGINT, -- Over the whole capture
    total_time_ns DOUBLE, -- Over the whole capture, nested ops included
    self_time_ns DOUBLE -- Over the whole capture, nested ops left out
);

-- Each allocation and free that the runtime recorded (measured).
CREATE TABLE _stored.allocator_events (
    run_id VARCHAR, -- The run
    host VARCHAR, -- The host that it was captured on
    allocator VARCHAR, -- Its name, or the device's index
    position BIGINT, -- The order in time within the host, from 1
    start_ns DOUBLE, -- From the start of the plane's earliest line
    is_allocation BOOLEAN, -- False for a free
    address VARCHAR, -- Addresses are reused
    requested_bytes BIGINT, -- What was asked for
    allocation_bytes BIGINT, -- What was given, after rounding
    in_use_bytes BIGINT, -- Reserved and allocated, afterwards
    capacity_bytes BIGINT, -- In use and available
    lifetime_peak_bytes BIGINT, -- The most in use since the process began
    fragmentation DOUBLE, -- From 0 to 1, as the allocator states it
    scope VARCHAR, -- The op that asked, where it is recorded
    shape VARCHAR -- The array's, where it is recorded
);
