-- The host's events on the clock of `places`. A plane that starts weeks away has a clock of its own, and is of no use.
CREATE TABLE host_shifts AS
SELECT origin_ns, ((origin_ns::HUGEINT - common_ns) * 1000)::BIGINT AS shift_ps
FROM (SELECT DISTINCT origin_ns FROM host_events), (SELECT min(common_ns) AS common_ns FROM places)
WHERE abs(origin_ns::HUGEINT - common_ns) < 2e15;

CREATE VIEW host_spans AS
SELECT thread, name, correlation, step, start_ps + shift_ps AS from_ps, from_ps + greatest(length_ps, 0) AS to_ps
FROM host_events JOIN host_shifts USING (origin_ns) WHERE coalesce(from_ps < getvariable('until_ps'), true);
