# The word count of wordcount.yaml, with its split bolt in Python. The folder python/ is shipped to the
# workers, and split.py runs in it.
name: word-count-python
workers: 2
resources: python
spouts:
  - {id: lines, type: file, with: {path: "books/*.txt"}}
bolts:
  - id: split
    type: shell
    parallelism: 2
    with: {command: [python3, split.py], fields: [word]}
    inputs: [{from: lines, grouping: shuffle}]
  - {id: count, type: count, parallelism: 4, inputs: [{from: split, grouping: fields, fields: [word]}]}
  - {id: out, type: file, with: {dir: counts}, inputs: [{from: count, grouping: shuffle}]}
