-- The Cython sampler's counters, as counter_samples.sql gives them.
INSERT INTO counter_samples
SELECT s.batch, s.label, if(s.stat_type < 0, 'DMA wait', t.name), coalesce(u.name, 'ns'), s.total, s.weighted, s.covered_ps
FROM sampled_counters s JOIN type_names t USING (event_type) LEFT JOIN stat_types u USING (stat_type)
WHERE s.stat_type < 0 OR is_counter_unit(u.name);
