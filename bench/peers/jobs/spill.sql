-- The harness gives RocksDB the memory that Gale's state gets. The managed memory is on top, for the window's buffers.
SET 'taskmanager.memory.managed.size' = '64mb';
SET 'state.backend.type' = 'rocksdb';
SET 'state.backend.rocksdb.use-bloom-filter' = 'true';
SET 'state.backend.rocksdb.memory.partitioned-index-filters' = 'true';
SET 'state.backend.rocksdb.writebuffer.size' = '8mb';
SET 'table.optimizer.agg-phase-strategy' = 'ONE_PHASE';

CREATE TABLE events (
  ts BIGINT, `key` STRING,
  rt AS TO_TIMESTAMP_LTZ(ts, 3),
  WATERMARK FOR rt AS rt - INTERVAL '1' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'in/keys', 'format' = 'csv');

CREATE TABLE results (`key` STRING, `start` TIMESTAMP(3), `end` TIMESTAMP(3), `count` BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601');

INSERT INTO results
SELECT `key`, window_start, window_end, COUNT(*)
FROM TUMBLE(TABLE events, DESCRIPTOR(rt), INTERVAL '1' HOUR)
GROUP BY `key`, window_start, window_end;
