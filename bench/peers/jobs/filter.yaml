name: filter
spouts:
  - id: events
    type: file
    parallelism: 2
    with: {path: "in/json/*", format: jsonl, fields: [id, user, kind, amount]}
bolts:
  - id: kept
    type: filter
    parallelism: 2
    with: {where: 'kind != "scroll" && amount > 2000'}
    inputs: [{from: events}]
  - id: mapped
    type: map
    parallelism: 2
    with:
      fields: [{name: id}, {name: user}, {name: kind, expr: upper(kind)}, {name: total, expr: amount * 3}]
    inputs: [{from: kept}]
  - {id: out, type: file, parallelism: 2, with: {dir: out}, inputs: [{from: mapped}]}
