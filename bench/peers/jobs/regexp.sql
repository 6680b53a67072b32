CREATE TABLE log (
  line STRING
) WITH ('connector' = 'filesystem', 'path' = 'in/log', 'format' = 'raw');

CREATE TABLE results (ip STRING, path STRING, status INT, size INT)
WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json');

INSERT INTO results
SELECT REGEXP_EXTRACT(line, regex, 1), REGEXP_EXTRACT(line, regex, 2), status, CAST(REGEXP_EXTRACT(line, regex, 4) AS INT)
FROM (
  SELECT line, regex, CAST(REGEXP_EXTRACT(line, regex, 3) AS INT) AS status
  FROM (SELECT line, '^(\S+) \S+ \S+ \[[^\]]+\] "\S+ (\S+) [^"]*" (\d+) (\d+)' AS regex FROM log)
)
WHERE status >= 400;
