-- Each allocation and free that the runtime recorded. Runs after events.sql.
CREATE VIEW allocator_events AS
WITH found AS (
    SELECT e.event, e.start_ps, t.name = 'MemoryAllocation' AS is_allocation
    FROM timed e JOIN event_types t USING (event_type)
    WHERE t.name IN ('MemoryAllocation', 'MemoryDeallocation')
), facts AS (
    SELECT owner AS event,
        any_value(text) FILTER (name = 'allocator_name') AS allocator,
        any_value(text) FILTER (name IN ('index_on_host', 'device_ordinal')) AS device_index,
        any_value(text) FILTER (name = 'addr') AS address,
        any_value(text) FILTER (name = 'tf_op') AS scope,
        any_value(text) FILTER (name = 'shape') AS shape,
        any_value(cost(number)) FILTER (name = 'requested_bytes') AS requested_bytes,
        any_value(cost(number)) FILTER (name = 'allocation_bytes') AS allocation_bytes,
        any_value(cost(number)) FILTER (name = 'bytes_allocated') AS allocated_bytes,
        any_value(cost(number)) FILTER (name = 'bytes_reserved') AS reserved_bytes,
        any_value(cost(number)) FILTER (name = 'bytes_available') AS available_bytes,
        any_value(cost(number)) FILTER (name = 'peak_bytes_in_use') AS lifetime_peak_bytes,
        any_value(number) FILTER (name = 'fragmentation') AS fragmentation
    FROM named('event_stats') WHERE owner IN (SELECT event FROM found) GROUP BY owner
)
SELECT coalesce(f.allocator, f.device_index, '') AS allocator, e.start_ps / 1e3 AS start_ns,
    row_number() OVER (ORDER BY e.start_ps, e.event) AS position, e.is_allocation, f.address,
    f.requested_bytes, f.allocation_bytes,
    cost(f.allocated_bytes + coalesce(f.reserved_bytes, 0)) AS in_use_bytes,
    cost(in_use_bytes + f.available_bytes) AS capacity_bytes, f.lifetime_peak_bytes, f.fragmentation,
    nullif(f.scope, '') AS scope, nullif(f.shape, '') AS shape
FROM found e JOIN facts f USING (event);
