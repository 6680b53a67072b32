# Counts the words in books/*.txt. The running totals go to counts/*.jsonl, where the last line for a
# word holds its final count. Both paths are relative to this file.
name: word-count
workers: 3
config: {message_timeout: 30s}
spouts:
  - {id: lines, type: file, parallelism: 5, with: {path: "books/*.txt"}}
bolts:
  - {id: split, type: split, parallelism: 8, inputs: [{from: lines, grouping: shuffle}]}
  - {id: count, type: count, parallelism: 12, inputs: [{from: split, grouping: fields, fields: [word]}]}
  - {id: out, type: file, with: {dir: counts}, inputs: [{from: count, grouping: shuffle}]}
