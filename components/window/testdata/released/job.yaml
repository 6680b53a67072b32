# state/ is what the release 215fff7 stored for this job, with every window still open:
#   gale run --state-dir state job.yaml     (then Ctrl-C)
# Never remake it to get a test to pass.
name: released
spouts:
  - {id: sales, type: file, with: {path: /tmp/sales.jsonl, format: jsonl, fields: [rate, price, text, n, ts], follow: true}, event_time: {field: ts}}
  - {id: taxes, type: file, with: {path: /tmp/taxes.jsonl, format: jsonl, fields: [rate, name, ts], follow: true}, event_time: {field: ts}}
bolts:
  - {id: timed, type: map, with: {keep: true, fields: [{name: at, expr: date(ts)}]}, inputs: [{from: sales}]}
  - id: totals
    type: window
    parallelism: 2
    inputs: [{from: timed, grouping: fields, fields: [rate]}]
    with:
      size: 1h
      time: ts
      aggregates:
        - {op: sum, field: price}
        - {op: mean, field: price}
        - {op: min, field: price}
        - {op: max, field: price}
        - {op: sum, field: n}
        - {op: max, field: text}
        - {op: min, field: at}
        - {op: top, field: price, n: 2}
        - {op: top, field: n, by: price, n: 2, as: dearest}
  - id: taxed
    type: join
    parallelism: 2
    with: {size: 1h, time: ts}
    inputs: [{from: sales, grouping: fields, fields: [rate]}, {from: taxes, grouping: fields, fields: [rate]}]
