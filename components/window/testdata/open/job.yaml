# state/ is what the release 215fff7 stored for this job when both its files were before.jsonl:
#   gale run --state-dir state job.yaml     (then Ctrl-C)
# want.jsonl is what it wrote when it went on from there with the files as they are, and follow off.
# Its catalog had one more bolt, ids: a Fold[[]int64] that lists the ids in each window.
# Only the folder in the paths of gale-state.json was changed. Never remake these to get a test to pass.
name: open
spouts:
  - {id: events, type: file, with: {path: /tmp/events.jsonl, format: jsonl, fields: [key, id, ts, v], follow: true}, event_time: {field: ts, lag: 30s}}
  - {id: once, type: file, with: {path: /tmp/once.jsonl, format: jsonl, fields: [key, id, ts, v], follow: true}}
bolts:
  - id: tumbling
    type: window
    parallelism: 2
    inputs: &events [{from: events, grouping: fields, fields: [key]}]
    with:
      size: 20s
      time: ts
      aggregates: &all
        - {op: count}
        - {op: sum, field: v}
        - {op: min, field: v}
        - {op: top, field: v, n: 2}
        - {op: top, field: id, by: v, n: 2}
  - {id: sliding, type: window, parallelism: 2, inputs: *events, with: {size: 25s, slide: 10s, time: ts, aggregates: *all}}
  - {id: sessions, type: window, parallelism: 2, inputs: *events, with: {gap: 6s, time: ts, aggregates: *all}}
  - {id: counted, type: window, parallelism: 2, inputs: *events, with: {tuples: 9, every: 6, time: ts, aggregates: *all}}
  - {id: tops, type: window, parallelism: 2, inputs: *events, with: {size: 10s, time: ts, aggregates: [{op: top, field: v, n: 1}]}}
  - {id: sliding-ids, type: ids, parallelism: 2, inputs: *events, with: {size: 25s, slide: 10s, time: ts}}
  - {id: session-ids, type: ids, parallelism: 2, inputs: *events, with: {gap: 6s, time: ts}}
  - {id: sliding-clock, type: window, parallelism: 2, inputs: [{from: once, grouping: fields, fields: [key]}], with: {size: 2h, slide: 1h, aggregates: *all}}
  - {id: session-clock, type: window, parallelism: 2, inputs: [{from: once, grouping: fields, fields: [key]}], with: {gap: 1h, aggregates: *all}}
