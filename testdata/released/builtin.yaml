# The gale binary runs this one, from its stored settings.
name: builtin
config: {checkpoint_interval: 200ms}
spouts:
  - {id: numbers, type: sequence, with: {count: 600, rate: 120}}
bolts:
  - {id: thirds, type: map, with: {fields: [{name: third, expr: n % 3}]}, inputs: [{from: numbers}]}
  - {id: count, type: count, parallelism: 2, inputs: [{from: thirds, grouping: fields, fields: [third]}]}
