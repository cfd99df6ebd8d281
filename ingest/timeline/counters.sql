-- Each op's counters over the counted executions. Runs after executions.sql.
SELECT p.device, p.program_id, l.name AS op, s.name, if(s.unit = '% util', '%', s.unit) AS unit,
    if(s.unit = '% util', sum(s.weighted) / nullif(sum(s.covered_ps), 0), sum(s.total)) AS value,
    any_value(p.counted) AS executions
FROM counter_samples s JOIN labels l USING (label) JOIN numbered_executions x USING (execution)
JOIN programs p USING (program)
WHERE x.counted
GROUP BY p.device, p.program_id, l.name, s.name, s.unit;
