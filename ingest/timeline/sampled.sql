-- The Cython sampler's rows (sampling.py) as samples. Runs after labels.sql.

INSERT INTO found_executions
SELECT execution, kind, start_ps, end_ps, length_ps, if(busy_ps < 0, NULL, busy_ps) FROM sampled_executions;

INSERT INTO execution_kinds FROM module_kinds WHERE kind IN (SELECT DISTINCT kind FROM sampled_executions);

INSERT INTO op_batches BY NAME
SELECT t.plane, nullif(s.batch, -1) AS execution, s.* EXCLUDE (batch, dropped), len(s.each_self_ps) + s.dropped AS samples
FROM sampled_ops s JOIN type_names t ON t.event_type = s.label;
