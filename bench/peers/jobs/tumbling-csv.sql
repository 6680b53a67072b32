CREATE TABLE events (
  ts BIGINT, page STRING, amount BIGINT,
  rt AS TO_TIMESTAMP_LTZ(ts, 3),
  WATERMARK FOR rt AS rt - INTERVAL '1' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'in/csv', 'format' = 'csv');

CREATE TABLE results (page STRING, `start` TIMESTAMP(3), `end` TIMESTAMP(3), `count` BIGINT, sum_amount BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601');

INSERT INTO results
SELECT page, window_start, window_end, COUNT(*), SUM(amount)
FROM TUMBLE(TABLE events, DESCRIPTOR(rt), INTERVAL '10' SECOND)
GROUP BY page, window_start, window_end;
