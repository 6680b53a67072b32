name: long-sessions
spouts:
  - id: events
    type: file
    parallelism: 2
    with: {path: "in/json/*", format: jsonl, fields: [ts, user, amount]}
    event_time: {field: ts, lag: 1s}
bolts:
  - id: totals
    type: window
    parallelism: 2
    with: {gap: 10s, time: ts, aggregates: [{op: count}, {op: sum, field: amount}]}
    inputs: [{from: events, grouping: fields, fields: [user]}]
  - {id: out, type: file, parallelism: 2, with: {dir: out}, inputs: [{from: totals}]}
