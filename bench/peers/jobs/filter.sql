CREATE TABLE events (
  id STRING, `user` STRING, kind STRING, amount BIGINT
) WITH ('connector' = 'filesystem', 'path' = 'in/json', 'format' = 'json');

CREATE TABLE results (id STRING, `user` STRING, kind STRING, total BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json');

INSERT INTO results
SELECT id, `user`, UPPER(kind), amount * 3 FROM events WHERE kind <> 'scroll' AND amount > 2000;
