# The harness adds config.state_memory.
name: spill
spouts:
  - id: events
    type: file
    parallelism: 2
    with: {path: "in/keys/*", format: csv, header: false, fields: [ts, key], types: {ts: int}}
    event_time: {field: ts, lag: 1s}
bolts:
  - id: totals
    type: window
    parallelism: 2
    with: {size: 1h, time: ts}
    inputs: [{from: events, grouping: fields, fields: [key]}]
  - {id: out, type: file, parallelism: 2, with: {dir: out}, inputs: [{from: totals}]}
