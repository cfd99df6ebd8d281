-- The few kinds of event, apart from ops, that the questions about a whole profile read one by one.
-- Runs after types.sql.
CREATE TABLE picked_types AS
SELECT event_type, plane, CASE
    WHEN name IN ('MemoryAllocation', 'MemoryDeallocation') THEN 'allocator'
    WHEN event_type IN (SELECT event_type FROM type_names WHERE name = 'barrier-cores') THEN 'barrier'
    -- Most of the `Async XLA Ops` line, and never a collective.
    WHEN event_type IN (SELECT event_type FROM type_names WHERE regexp_matches(name, '^(copy|slice)-start')) THEN 'copy'
    WHEN plane NOT IN (SELECT plane FROM planes WHERE platform_of(name) = 'cpu') THEN NULL
    WHEN starts_with(name, 'PjitFunction(') THEN 'launch'
    WHEN regexp_matches(name, '^IteratorGetNext|DataLoader| __next__$|^\$builtins next$') THEN 'fetch'
    WHEN regexp_matches(
        name,
        '^EnqueueDevice|^InfeedEnqueue|[ _](device_put|make_array_from_\w+)$|TransferToDevice|BufferFromHostBuffer'
    ) THEN 'send'
END AS pick
FROM event_types WHERE pick IS NOT NULL;
