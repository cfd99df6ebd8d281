-- The Cython sweep's rows (sweeping.py), as clock.sql gives them.

INSERT INTO clock BY NAME FROM swept_clock;

INSERT INTO step_work BY NAME FROM swept_work;

INSERT INTO flight_sums BY NAME SELECT * EXCLUDE (in_step) REPLACE (if(in_step, step_id, NULL) AS step_id) FROM swept_flights;

INSERT INTO op_spans BY NAME FROM swept_spans;
