name: tumbling-csv
spouts:
  - id: events
    type: file
    parallelism: 2
    with: {path: "in/csv/*", format: csv, header: false, fields: [ts, page, amount], types: {ts: int, amount: int}}
    event_time: {field: ts, lag: 1s}
bolts:
  - id: totals
    type: window
    parallelism: 2
    with: {size: 10s, time: ts, aggregates: [{op: count}, {op: sum, field: amount}]}
    inputs: [{from: events, grouping: fields, fields: [page]}]
  - {id: out, type: file, parallelism: 2, with: {dir: out}, inputs: [{from: totals}]}
