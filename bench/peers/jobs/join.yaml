name: join
spouts:
  - id: views
    type: file
    parallelism: 2
    with: {path: in/json/0, format: jsonl, fields: [id, ts, user]}
    event_time: {field: ts, lag: 1s}
  - id: payments
    type: file
    parallelism: 2
    with: {path: in/json/1, format: jsonl, fields: [id, ts, amount]}
    event_time: {field: ts, lag: 1s}
bolts:
  - id: paid
    type: join
    parallelism: 2
    with: {size: 10s, time: ts}
    inputs:
      - {from: views, grouping: fields, fields: [id]}
      - {from: payments, grouping: fields, fields: [id]}
  - {id: out, type: file, parallelism: 2, with: {dir: out}, inputs: [{from: paid}]}
