CREATE TABLE events (
  ts BIGINT, `user` STRING, amount BIGINT,
  rt AS TO_TIMESTAMP_LTZ(ts, 3),
  WATERMARK FOR rt AS rt - INTERVAL '1' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'in/json', 'format' = 'json');

CREATE TABLE results (`user` STRING, `start` TIMESTAMP(3), `end` TIMESTAMP(3), `count` BIGINT, sum_amount BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601');

INSERT INTO results
SELECT `user`, window_start, window_end, COUNT(*), SUM(amount)
FROM SESSION(TABLE events PARTITION BY `user`, DESCRIPTOR(rt), INTERVAL '10' SECOND)
GROUP BY `user`, window_start, window_end;
