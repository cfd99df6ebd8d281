-- What the Cython sweep (sweeping.py) needs of each plane. Runs after pairs.sql.

CREATE TABLE sweep_ops AS
SELECT l.plane, l.label, op_id, p.done_id, op_id NOT IN (FROM not_compute) AS computes, op_id IN (FROM infeeds) AS is_infeed,
    coalesce(NOT p.is_open, p.op_id IS NOT NULL) AS flies
FROM op_labels l LEFT JOIN pairs p USING (op_id);

-- `kind` is a MarkKind.
CREATE VIEW sweep_marks AS
SELECT plane, 0 AS kind, start_ps, end_ps, step_id AS id, coalesce(step_id IN (FROM itemized_steps), false)::BIGINT AS detail FROM step_marks
UNION ALL SELECT plane, if(kind = 'input', 1, 2), start_ps, end_ps, 0, 0 FROM other_intervals WHERE kind != 'async'
UNION ALL SELECT plane, 3, start_ps, end_ps, op_id, length_ps FROM spanned;
