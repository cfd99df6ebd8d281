-- A host's GPUs. Their times count from the earliest line of any.
CREATE TABLE places AS
SELECT row_number() OVER (ORDER BY device) AS plane, *, min(origin_ns) OVER () AS common_ns,
    (origin_ns - common_ns) * 1000 AS shift_ps
FROM (SELECT device, min(origin_ns) AS origin_ns, max(sm_count) AS sm_count FROM gpu_planes GROUP BY device);
