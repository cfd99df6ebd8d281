-- The stored tables. The comment after a column becomes its COMMENT. Each table whose name does not
-- begin with `raw_` is public, as a view of the same name. Unknown is NULL.
CREATE SCHEMA _stored;

CREATE TABLE _stored.raw_format (
    version INTEGER NOT NULL
);

-- One analysis of one profile.
CREATE TABLE _stored.runs (
    run_id VARCHAR PRIMARY KEY, -- A hash of the profile's files, the steps and the options
    name VARCHAR, -- The name of the profile's folder
    path VARCHAR, -- The profile as it was given
    capture VARCHAR, -- Which capture, where the profile holds several
    stored_at TIMESTAMP, -- When the run was stored, in UTC
    status VARCHAR, -- ok, or failed where eval_result.json records a failure
    error VARCHAR, -- Why the variant failed
    partial BOOLEAN, -- A file was skipped, or the capture is cut short
    module VARCHAR, -- The program that was analysed
    device VARCHAR, -- The hardware file's name
    device_assumed BOOLEAN, -- Neither the profile nor the user named the device
    time_ns DOUBLE, -- The best known time of one execution; the ledger adds up to it
    time_source VARCHAR, -- measured, compiler or model
    timing VARCHAR, -- For a measured time: device, or host for wall-clock time
    ideal_time_ns DOUBLE, -- The ledger's ideal
    theory_flops BIGINT, -- FLOPs that the math needs (model)
    theory_hbm_bytes BIGINT, -- HBM traffic with the declared fusion (model)
    theory_min_hbm_bytes BIGINT, -- HBM traffic if every intermediate stayed on chip (model)
    compiled_flops BIGINT, -- FLOPs of the compiled program (compiler)
    compiled_hbm_bytes BIGINT, -- HBM traffic of the compiled program (compiler)
    compiled_time_ns DOUBLE, -- Estimated time (compiler)
    measured_time_ns DOUBLE, -- Median time of one execution (measured)
    measured_hbm_bytes BIGINT, -- HBM traffic (measured)
    mxu_utilization_pct DOUBLE, -- MXU counter (measured)
    vector_spills BIGINT, -- Spills, summed over the counted executions (measured)
    vector_fills BIGINT, -- Fills, summed over the counted executions (measured)
    warnings VARCHAR[] -- The report's warnings
);

-- The files of a run.
CREATE TABLE _stored.sources (
    run_id VARCHAR, -- The run
    source_id INTEGER, -- The file's number within the run
    path VARCHAR, -- Relative to the profile
    kind VARCHAR, -- The format that its content shows
    size_bytes BIGINT, -- The file's size
    host VARCHAR, -- The host that a timeline was captured on
    problem VARCHAR -- Why the file was skipped; NULL if it was read
);

-- The devices that a timeline or a compilation names.
CREATE TABLE _stored.devices (
    run_id VARCHAR, -- The run
    host VARCHAR, -- The host that the device belongs to
    device VARCHAR, -- The plane's name, such as /device:TPU:0
    platform VARCHAR, -- tpu, gpu or cpu
    chip VARCHAR, -- The chip, as the profile spells it
    peak_flops_per_s DOUBLE, -- The peak that the profile states
    peak_hbm_bytes_per_s DOUBLE, -- The bandwidth that the profile states
    has_megacore BOOLEAN -- Whether two cores work as this one device
);

-- One row per execution of a program on a device (measured).
CREATE TABLE _stored.executions (
    run_id VARCHAR, -- The run
    host VARCHAR, -- The device's host
    device VARCHAR, -- The plane's name
    program_id VARCHAR, -- The program's id: 64 unsigned bits, so it is text
    module VARCHAR, -- The program's name
    execution BIGINT, -- Counts from 1 for each program and device
    start_ns DOUBLE, -- From the start of the plane's earliest line
    duration_ns DOUBLE, -- From its start to its end
    busy_ns DOUBLE, -- The sum of its ops' self times
    counted BOOLEAN, -- False for the warm-up, and for an execution that is cut short
    inferred BOOLEAN -- The profile marks no executions; this one is inferred from its ops
);

-- One row per run, device, program and op (measured).
CREATE TABLE _stored.ops (
    run_id VARCHAR, -- The run
    host VARCHAR, -- The device's host
    device VARCHAR, -- The plane's name
    program_id VARCHAR, -- Op names repeat across programs, so group by this too
    module VARCHAR, -- The program's name
    name VARCHAR, -- The HLO instruction's name
    category VARCHAR, -- The profile's hlo_category
    occurrences BIGINT, -- Over the whole capture
    total_time_ns DOUBLE, -- Over the whole capture, nested ops included
    self_time_ns DOUBLE, -- Over the whole capture, nested ops left out
    self_time_per_execution_ns DOUBLE, -- Median over the counted executions
    occurrences_per_execution DOUBLE, -- Median over the counted executions
    flops BIGINT, -- Of one occurrence, as the profile states it (compiler)
    bytes_accessed BIGINT, -- Of one occurrence, in all memories, VMEM included (compiler)
    scope VARCHAR, -- The path of JAX scopes
    source_line VARCHAR, -- file:line
    expression VARCHAR, -- The HLO instruction, as the timeline quotes it
    self_time_spread_ns DOUBLE, -- Between the quartiles of its self time over the counted executions
    op_id BIGINT, -- The op's number within its host
    first_start_ns DOUBLE, -- When it first ran, from the start of the plane's earliest line
    bf16_flops BIGINT, -- Its FLOPs rescaled for the bf16 peak: an 8-bit matmul may count half (compiler)
    hbm_bytes BIGINT, -- The part of bytes_accessed that is in HBM, where the profile splits it (compiler)
    time_scale DOUBLE -- Its time multiplied by this is its time at the full clock; NULL if not stated
);

-- Hardware counters, and the figures in eval_result.json.
CREATE TABLE _stored.counters (
    run_id VARCHAR, -- The run
    host VARCHAR, -- The device's host
    device VARCHAR, -- The plane's name; NULL for eval_result.json
    program_id VARCHAR, -- The program that was running
    op VARCHAR, -- The op that was running; NULL for a figure of the whole run
    name VARCHAR, -- The counter
    unit VARCHAR, -- %, ns, spills, fills, bytes, ratio or count
    value DOUBLE, -- A time-weighted mean for %, else a sum over the executions
    executions BIGINT -- How many executions the value covers
);

-- What eval_result.json says of a variant.
CREATE TABLE _stored.evaluations (
    run_id VARCHAR, -- The run
    variant VARCHAR, -- The variant's id
    status VARCHAR, -- As the file spells it, in upper case
    error VARCHAR, -- The whole error text
    time_ns DOUBLE, -- The latency; NULL for a failed variant
    timing VARCHAR, -- device, or host for wall-clock time
    samples_ns DOUBLE[], -- Each timed iteration
    reference_time_ns DOUBLE, -- The reference implementation's latency
    speedup DOUBLE, -- Against the reference
    modules VARCHAR[] -- The programs that its trace names
);

-- The HLO modules of a run (compiler).
CREATE TABLE _stored.hlo_modules (
    run_id VARCHAR, -- The run
    module_id INTEGER, -- The module's number within the run
    name VARCHAR, -- The program's name
    program_id VARCHAR, -- Joins to ops and executions
    form VARCHAR, -- proto, text, or ops for instructions quoted by a timeline
    entry VARCHAR, -- The entry computation
    is_scheduled BOOLEAN, -- False for HLO from before optimisation
    devices INTEGER -- How many devices run it together
);

-- Every instruction of every computation (compiler).
CREATE TABLE _stored.hlo_instructions (
    run_id VARCHAR, -- The run
    module_id INTEGER, -- Joins to hlo_modules
    computation VARCHAR, -- A fusion's contents are the computation that it calls
    position INTEGER, -- The order within the computation
    name VARCHAR, -- Joins to ops.name
    opcode VARCHAR, -- As the text form spells it
    is_root BOOLEAN, -- Whether it is the computation's result
    shape VARCHAR, -- With layout, tiles and memory space
    logical_bytes BIGINT, -- Elements times their size
    padded_bytes BIGINT, -- With the tiles' padding
    memory_space BIGINT, -- 0 HBM, 1 VMEM, 5 host; NULL for a tuple
    operands VARCHAR[], -- Instruction names
    operand_shapes VARCHAR[], -- Only for the form ops
    called_computations VARCHAR[], -- For a while: the body, then the condition
    attributes VARCHAR, -- JSON: dimension numbers, window, precision, group size and others
    backend_config VARCHAR, -- JSON, without a Pallas call's encoded body
    estimated_cycles BIGINT, -- The compiler's estimate for one occurrence
    trip_count BIGINT, -- Of a while, where the compiler states it
    scope VARCHAR, -- The path of JAX scopes
    source_line VARCHAR, -- file:line
    scoped_vmem_bytes BIGINT -- The VMEM scratch that it uses while it runs, outside the heap
);

-- The buffer assignment, from an HLO proto (compiler).
CREATE TABLE _stored.buffers (
    run_id VARCHAR, -- The run
    module_id INTEGER, -- Joins to hlo_modules
    allocation BIGINT, -- The allocation's index
    allocation_bytes BIGINT, -- The allocation's size; several buffers may share it
    role VARCHAR, -- parameter, output, thread-local, constant or temporary
    memory_space BIGINT, -- 0 HBM, 1 VMEM
    buffer BIGINT, -- The logical buffer's id
    offset_bytes BIGINT, -- Within the allocation
    size_bytes BIGINT, -- The buffer's size, with padding
    instruction VARCHAR, -- The instruction that defines it
    shape_index BIGINT[] -- Which part of a tuple it is
);

-- What each Pallas call does in one occurrence, from its Mosaic body (compiler).
CREATE TABLE _stored.kernels (
    run_id VARCHAR, -- The run
    module_id INTEGER, -- Joins to hlo_modules
    op VARCHAR, -- Joins to hlo_instructions.name
    grid BIGINT[], -- Steps along each axis
    windows STRUCT(block BIGINT[], dtype VARCHAR, pipelined BOOLEAN, transfers BIGINT, axes INTEGER[][], dma_read_bytes BIGINT, dma_written_bytes BIGINT)[], -- Each input and output: its block, how often the pipeline moves that, the grid axes behind each dimension, and what the kernel's own DMAs move
    matmuls STRUCT(batch BIGINT, m BIGINT, n BIGINT, k BIGINT, lhs_dtype VARCHAR, rhs_dtype VARCHAR, precision VARCHAR, count BIGINT)[], -- Each shape of matmul, and how often it runs
    vector_flops BIGINT, -- Vector arithmetic, as executed
    written_vector_flops BIGINT, -- Vector arithmetic in the text, each counted once
    scratch_bytes BIGINT, -- Scratch operands
    generated BOOLEAN, -- XLA wrote this kernel, as it does for attention; the user did not
    exact BOOLEAN, -- False where a branch or a trip count depends on data
    declared_flops BIGINT, -- The author's CostEstimate
    declared_bytes BIGINT, -- The author's CostEstimate
    problem VARCHAR -- Why the body gave no figures
);

-- The VLIW schedule of an op from the LLO dumps: one row per loop and kind of slot (compiler).
CREATE TABLE _stored.bundle_slots (
    run_id VARCHAR, -- The run
    op VARCHAR, -- The op that the dump is named after
    loop INTEGER, -- 0 is the code outside all loops. Without final_bundles, 1 is the stretch that holds the arithmetic
    trips BIGINT[], -- Of the loops around it, outermost first; NULL without final_bundles
    bundles BIGINT, -- In the text of the loop
    slot VARCHAR, -- As the dump names it, such as VALU or VSTORE:SPILL
    capacity BIGINT, -- Slots of this kind in one bundle
    used BIGINT -- Slots of this kind in the text of the loop
);

-- What each step needs on one device (model).
CREATE TABLE _stored.steps (
    run_id VARCHAR, -- The run
    position INTEGER, -- The order in steps.json, from 0
    name VARCHAR, -- The step's name
    op_type VARCHAR, -- As in steps.json
    group_id INTEGER, -- Steps that share an op share a group; NULL if unmatched
    flops BIGINT, -- All of its FLOPs
    mxu_flops BIGINT, -- Those on the MXU
    hbm_bytes BIGINT, -- With the declared fusion
    min_hbm_bytes BIGINT, -- If every intermediate stayed on chip
    time_ns DOUBLE, -- Its share of its fused group's time
    min_time_ns DOUBLE, -- Its share of the ideal
    bound VARCHAR -- MXU, VPU, HBM or ICI
);

-- Which ops do which steps.
CREATE TABLE _stored.matches (
    run_id VARCHAR, -- The run
    step VARCHAR, -- The step's name
    op VARCHAR, -- The op's name
    method VARCHAR, -- explicit, scope or structure
    confidence VARCHAR -- high, medium or low
);

CREATE TABLE _stored.raw_groups (
    run_id VARCHAR,
    group_id INTEGER,
    steps VARCHAR[],
    ops VARCHAR[],
    compiled_flops BIGINT,
    compiled_hbm_bytes BIGINT,
    compiled_time_ns DOUBLE,
    measured_hbm_bytes BIGINT,
    measured_time_ns DOUBLE
);

-- A run's time by cause. The lines add up to runs.time_ns.
CREATE TABLE _stored.ledger (
    run_id VARCHAR, -- The run
    position INTEGER, -- The order in the report
    cause VARCHAR, -- ideal, a cause, or unexplained
    time_ns DOUBLE -- Per execution
);

-- The same for each group of steps.
CREATE TABLE _stored.step_ledger (
    run_id VARCHAR, -- The run
    group_id INTEGER, -- Joins to steps and gap
    steps VARCHAR[], -- The steps in the group
    cause VARCHAR, -- ideal, a cause, or unexplained
    time_ns DOUBLE -- Per execution
);

-- One cause at one place.
CREATE TABLE _stored.findings (
    run_id VARCHAR, -- The run
    rank INTEGER, -- From 1, by time recoverable
    cause VARCHAR, -- The cause's id
    rule VARCHAR, -- The rule that raised it
    severity VARCHAR, -- high or medium for an alarm, else low or note
    confidence VARCHAR, -- high, medium or low
    steps VARCHAR[], -- The steps concerned
    ops VARCHAR[], -- The ops concerned
    tensors VARCHAR[], -- The tensors concerned
    source_line VARCHAR, -- file:line
    cost_ns DOUBLE, -- Its part of its cause's ledger line
    recoverable_ns DOUBLE, -- The most that the fix should gain
    summary VARCHAR, -- What was seen, with the arithmetic
    evidence STRUCT(label VARCHAR, value DOUBLE, unit VARCHAR, source VARCHAR)[], -- The figures, and where each came from
    fix VARCHAR, -- What to do
    site VARCHAR, -- In a whole model: the layer, the mesh axis or the device
    id VARCHAR, -- The same for the same cause at the same place, from run to run
    action VARCHAR, -- The fix as data, in JSON
    title VARCHAR, -- What to do, in a few words
    is_harmless BOOLEAN -- A counter is past its threshold, but something else limits the kernel
);

-- The timelines, as they are in the files. Rows refer to each other by number within a source.
CREATE TABLE _stored.raw_planes (
    run_id VARCHAR, source_id INTEGER, plane INTEGER, plane_id BIGINT, name VARCHAR
);

CREATE TABLE _stored.raw_lines (
    run_id VARCHAR, source_id INTEGER, line INTEGER, plane INTEGER, line_id BIGINT, name VARCHAR,
    display_name VARCHAR, timestamp_ns BIGINT, duration_ps BIGINT
);

CREATE TABLE _stored.raw_event_types (
    run_id VARCHAR, source_id INTEGER, event_type INTEGER, plane INTEGER, metadata_id BIGINT,
    name VARCHAR, display_name VARCHAR
);

CREATE TABLE _stored.raw_stat_types (
    run_id VARCHAR, source_id INTEGER, stat_type INTEGER, plane INTEGER, metadata_id BIGINT,
    name VARCHAR
);

-- An xplane's events, up to 32 in a row, since DuckDB's time to write goes by the number of values.
-- A list is empty where no event has that field, and -1 stands for one that lacks it. `self_ps` is
-- empty where each is the event's duration.
CREATE TABLE _stored.raw_event_batches (
    run_id VARCHAR, source_id INTEGER, line INTEGER, first_event BIGINT, event_types INTEGER[],
    offsets_ps BIGINT[], durations_ps BIGINT[], occurrences BIGINT[], device_offsets_ps BIGINT[],
    device_durations_ps BIGINT[], self_ps BIGINT[]
);

-- Those events' numeric stats, but for the two device times. A row has values of one type. Where
-- `owners` is empty, they are the events from `first_owner` on.
CREATE TABLE _stored.raw_stat_batches (
    run_id VARCHAR, source_id INTEGER, stat_type INTEGER, first_owner BIGINT, owners BIGINT[],
    int_values BIGINT[], uint_values UBIGINT[], double_values DOUBLE[], ref_stat_types INTEGER[]
);

-- The events that the Cython reader did not read, and those of older formats.
CREATE TABLE _stored.raw_events (
    run_id VARCHAR, source_id INTEGER, event BIGINT, line INTEGER, event_type INTEGER,
    offset_ps BIGINT, duration_ps BIGINT, occurrences BIGINT, device_offset_ps BIGINT,
    device_duration_ps BIGINT, self_ps BIGINT
);

CREATE TABLE _stored.raw_stats (
    run_id VARCHAR, source_id INTEGER, owner_kind VARCHAR, owner BIGINT, stat_type INTEGER,
    int_value BIGINT, uint_value UBIGINT, double_value DOUBLE, ref_stat_type BIGINT,
    text_value VARCHAR, bytes_value BLOB
);
