# state/ is what the release 215fff7 stored for this job, with windows of the keys a and b unfilled:
#   gale run --state-dir state job.yaml     (then Ctrl-C)
# Never remake it to get a test to pass.
name: counted
spouts:
  - {id: visits, type: file, with: {path: /tmp/visits.jsonl, format: jsonl, fields: [user, ts], follow: true}, event_time: {field: ts}}
bolts:
  - {id: totals, type: window, with: {tuples: 3, time: ts}, inputs: [{from: visits, grouping: fields, fields: [user]}]}
