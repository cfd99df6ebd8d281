-- Each op event's interval and step, on the planes that samples.sql took. Runs after intervals.sql.
CREATE VIEW op_intervals AS
WITH marks AS (FROM step_marks WHERE marked), placed AS (
    SELECT e.* EXCLUDE (execution), if(e.start_ps <= m.end_ps, m.step_id, NULL) AS step_id
    FROM (FROM op_events WHERE plane IN (SELECT plane FROM marks)) e
    ASOF LEFT JOIN marks m ON m.plane = e.plane AND e.start_ps >= m.start_ps
    UNION ALL
    SELECT * EXCLUDE (execution), execution FROM op_events WHERE plane NOT IN (SELECT plane FROM marks)
)
SELECT e.plane, o.op_id, e.step_id, e.start_ps, e.start_ps + e.aligned_length_ps AS end_ps,
    e.device_offset_ps, e.length_ps, e.self_ps, e.occurrences
FROM placed e JOIN op_labels o USING (plane, label);
