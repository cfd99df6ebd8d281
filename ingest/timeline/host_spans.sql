-- The host's events on the clock of `places`. A plane that starts weeks away has a clock of its own, and is of no use.
CREATE VIEW host_spans AS
SELECT thread, name, correlation, step,
    start_ps + ((origin_ns::HUGEINT - common_ns) * 1000)::BIGINT AS from_ps, from_ps + greatest(length_ps, 0) AS to_ps
FROM (FROM host_events, (SELECT min(common_ns) AS common_ns FROM places) WHERE abs(origin_ns::HUGEINT - common_ns) < 2e15);
