-- From one file's timeline (tables.py), or a slice's, to samples, which executions.sql and
-- reduce.sql sum up. This is what the scripts share, and the tables that they fill.
-- `start_ps` is on the host-aligned clock, which all lines share. `length_ps` is the device's own
-- figure where the event has one.

CREATE MACRO named(stats) AS TABLE
SELECT s.owner, t.name, s.bytes_value,
    coalesce(s.double_value, s.int_value, s.uint_value) AS number,
    coalesce(
        s.text_value, ref.name, s.uint_value::VARCHAR,
        -- Ids need all 64 bits, and some writers put them in the signed field.
        (s.int_value + if(s.int_value < 0, 18446744073709551616, 0))::VARCHAR
    ) AS text
FROM query_table(stats) s
JOIN stat_types t USING (stat_type)
LEFT JOIN stat_types ref ON ref.stat_type = s.ref_stat_type;

-- -1, or 2^64 - 1, is how a cost says "unknown".
CREATE MACRO cost(number) AS if(number BETWEEN 0 AND 9e18, number, NULL);

CREATE MACRO platform_of(plane_name) AS CASE
    WHEN regexp_matches(plane_name, '^/device:TPU:\d+') THEN if(plane_name ILIKE '%SparseCore%', 'sparsecore', 'tpu')
    WHEN regexp_matches(plane_name, '^/device:GPU:\d+') THEN 'gpu'
    WHEN plane_name LIKE '/host:CPU%' THEN 'cpu'
END;

CREATE MACRO program_of(module) AS coalesce(nullif(regexp_extract(module, '\((\d+)\)$', 1), ''), module);

CREATE MACRO is_op_text(name) AS name IN ('hlo_category', 'tf_op', 'source', 'source_stack');
CREATE MACRO is_op_cost(name) AS name IN ('flops', 'model_flops', 'bytes_accessed');
CREATE MACRO is_time_scale(name) AS name = 'Time Scale Multiplier';
CREATE MACRO is_counter_unit(name) AS name IN ('% util', 'spills', 'fills');

-- What events say of their kind. A custom call's cost may vary, and then its mean counts, as in XProf.
CREATE TABLE event_facts (event_type BIGINT, name VARCHAR, total DOUBLE, events DOUBLE, text VARCHAR);

-- A program on one plane.
CREATE TABLE execution_kinds (kind BIGINT, plane BIGINT, program_id VARCHAR, module VARCHAR, inferred BOOLEAN);

CREATE TABLE found_executions (
    execution BIGINT, kind BIGINT, start_ps BIGINT, end_ps BIGINT, length_ps BIGINT, busy_ps DOUBLE
);

-- A sample is an op's self time and occurrences in one execution. A row has an op's samples, and
-- their sums, in a batch of executions that are all counted or all not. `execution` is one of those.
-- The lists may be thinned to a few values that have the same quartiles.
CREATE TABLE op_batches (
    plane BIGINT, execution BIGINT, label BIGINT, occurrences DOUBLE, total_ps DOUBLE, self_ps DOUBLE,
    start_ps BIGINT, samples BIGINT, each_self_ps DOUBLE[], occurrences_other_than_one DOUBLE[]
);

CREATE TABLE counter_samples (
    execution BIGINT, label BIGINT, name VARCHAR, unit VARCHAR, total DOUBLE, weighted DOUBLE, covered_ps DOUBLE
);
