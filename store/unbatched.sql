-- The tables that hold rows in batches, with a row for each again. Only the product reads these.

CREATE OR REPLACE VIEW _stored.step_op_times AS
FROM _stored.raw_step_ops
UNION ALL
SELECT run_id, host, step_id, op_id::BIGINT, coalesce(occurrences, 1), coalesce(total_ps, self_ps) / 1e3, self_ps / 1e3
FROM (
    SELECT run_id, host, step_id, unnest(op_ids) AS op_id, unnest(occurrences) AS occurrences,
        unnest(total_ps) AS total_ps, unnest(self_ps) AS self_ps
    FROM _stored.raw_step_op_batches
);

CREATE OR REPLACE VIEW _stored.all_collective_times AS
FROM _stored.collective_times
UNION ALL
SELECT run_id, host, o.device, f.step_id, o.program_id, o.name, coalesce(f.occurrences, 1), f.in_flight_ps / 1e3,
    coalesce(f.hidden_ps, 0) / 1e3
FROM (
    SELECT run_id, host, step_id, unnest(op_ids) AS op_id, unnest(occurrences) AS occurrences,
        unnest(in_flight_ps) AS in_flight_ps, unnest(hidden_ps) AS hidden_ps
    FROM _stored.raw_flight_batches
) f JOIN _stored.ops o USING (run_id, host, op_id);

CREATE OR REPLACE VIEW _stored.batched_events AS
SELECT run_id, source_id, event, line, nullif(event_type, -1) AS event_type, offset_ps, duration_ps,
    nullif(occurrences, -1) AS occurrences, nullif(device_offset_ps, -1) AS device_offset_ps,
    nullif(device_duration_ps, -1) AS device_duration_ps,
    coalesce(self_ps, nullif(device_duration_ps, -1), duration_ps) AS self_ps
FROM (
    SELECT run_id, source_id, line, unnest(range(first_event, first_event + len(offsets_ps))) AS event,
        unnest(event_types) AS event_type, unnest(offsets_ps) AS offset_ps, unnest(durations_ps) AS duration_ps,
        unnest(occurrences) AS occurrences, unnest(device_offsets_ps) AS device_offset_ps,
        unnest(device_durations_ps) AS device_duration_ps, unnest(self_ps) AS self_ps
    FROM _stored.raw_event_batches
);

-- The last part is empty. DuckDB takes a batch for one row, and without it would hash the events to
-- look up their names, which loses the file's order.
CREATE OR REPLACE VIEW _stored.all_events AS
FROM _stored.raw_events UNION ALL FROM _stored.batched_events
UNION ALL BY NAME SELECT range AS event FROM range(1000000) WHERE range < 0;

CREATE OR REPLACE VIEW _stored.batched_stats AS
SELECT run_id, source_id, nullif(stat_type, -1) AS stat_type,
    unnest(if(
        len(owners) > 0, owners,
        range(first_owner, first_owner + coalesce(len(int_values), len(uint_values), len(double_values), len(ref_stat_types)))
    )) AS event_id,
    unnest(int_values) AS int_value, unnest(uint_values) AS uint_value, unnest(double_values) AS double_value,
    unnest(ref_stat_types) AS ref_stat_type
FROM _stored.raw_stat_batches;
