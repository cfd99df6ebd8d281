-- What the Cython sampler saw on ops' events, as events.sql gives it.
INSERT INTO event_facts
SELECT owner, name, NULL, NULL, text FROM named('sampled_texts') WHERE is_op_text(name)
UNION ALL
SELECT event_type, name, total, events, NULL FROM sampled_costs JOIN stat_types USING (stat_type)
WHERE is_op_cost(name) OR is_time_scale(name);
