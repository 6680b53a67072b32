# state/ is what the release 215fff7 stored for this job, with the watermark at 30 s and the windows after that open:
#   gale run --state-dir state job.yaml     (then Ctrl-C)
# Never remake it to get a test to pass.
name: released
spouts:
  - {id: l, type: file, with: {path: /tmp/l.jsonl, format: jsonl, fields: [key, id, ts], follow: true}, event_time: {field: ts, lag: 2s}}
  - {id: r, type: file, with: {path: /tmp/r.jsonl, format: jsonl, fields: [ts, id, key], follow: true}, event_time: {field: ts, lag: 2s}}
bolts:
  - {id: inner-tumbling, type: join, parallelism: 2, with: {kind: inner, size: 20s, time: ts}, inputs: [{from: l, grouping: fields, fields: [key]}, {from: r, grouping: fields, fields: [key]}]}
  - {id: inner-sliding, type: join, parallelism: 2, with: {kind: inner, size: 10s, slide: 4s, time: ts}, inputs: [{from: l, grouping: fields, fields: [key]}, {from: r, grouping: fields, fields: [key]}]}
  - {id: inner-overlapping, type: join, parallelism: 2, with: {kind: inner, size: 25s, slide: 1s, time: ts}, inputs: [{from: l, grouping: fields, fields: [key]}, {from: r, grouping: fields, fields: [key]}]}
  - {id: inner-century, type: join, parallelism: 2, with: {kind: inner, size: 876000h, slide: 438000h}, inputs: [{from: l, grouping: fields, fields: [key]}, {from: r, grouping: fields, fields: [key]}]}
  - {id: inner-brief, type: join, parallelism: 2, with: {kind: inner, size: 60s, slide: 30s}, inputs: [{from: l, grouping: fields, fields: [key]}, {from: r, grouping: fields, fields: [key]}]}
  - {id: left-tumbling, type: join, parallelism: 2, with: {kind: left, size: 20s, time: ts}, inputs: [{from: l, grouping: fields, fields: [key]}, {from: r, grouping: fields, fields: [key]}]}
  - {id: left-sliding, type: join, parallelism: 2, with: {kind: left, size: 10s, slide: 4s, time: ts}, inputs: [{from: l, grouping: fields, fields: [key]}, {from: r, grouping: fields, fields: [key]}]}
  - {id: left-overlapping, type: join, parallelism: 2, with: {kind: left, size: 25s, slide: 1s, time: ts}, inputs: [{from: l, grouping: fields, fields: [key]}, {from: r, grouping: fields, fields: [key]}]}
  - {id: left-century, type: join, parallelism: 2, with: {kind: left, size: 876000h, slide: 438000h}, inputs: [{from: l, grouping: fields, fields: [key]}, {from: r, grouping: fields, fields: [key]}]}
  - {id: left-brief, type: join, parallelism: 2, with: {kind: left, size: 60s, slide: 30s}, inputs: [{from: l, grouping: fields, fields: [key]}, {from: r, grouping: fields, fields: [key]}]}
