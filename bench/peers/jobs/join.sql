CREATE TABLE visits (
  id STRING, ts BIGINT, `user` STRING,
  rt AS TO_TIMESTAMP_LTZ(ts, 3),
  WATERMARK FOR rt AS rt - INTERVAL '1' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'in/json/0', 'format' = 'json');

CREATE TABLE payments (
  id STRING, ts BIGINT, amount BIGINT,
  rt AS TO_TIMESTAMP_LTZ(ts, 3),
  WATERMARK FOR rt AS rt - INTERVAL '1' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'in/json/1', 'format' = 'json');

CREATE TABLE results (id STRING, `start` TIMESTAMP(3), `end` TIMESTAMP(3), left_ts BIGINT, `user` STRING, right_ts BIGINT, amount BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601');

INSERT INTO results
SELECT v.id, v.window_start, v.window_end, v.ts, v.`user`, p.ts, p.amount
FROM (SELECT * FROM TUMBLE(TABLE visits, DESCRIPTOR(rt), INTERVAL '10' SECOND)) v
JOIN (SELECT * FROM TUMBLE(TABLE payments, DESCRIPTOR(rt), INTERVAL '10' SECOND)) p
ON v.id = p.id AND v.window_start = p.window_start AND v.window_end = p.window_end;
