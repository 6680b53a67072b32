name: regexp
spouts:
  - {id: lines, type: file, parallelism: 2, with: {path: "in/log/*"}}
bolts:
  - id: requests
    type: extract
    parallelism: 2
    with:
      pattern: '^(?P<ip>\S+) \S+ \S+ \[[^\]]+\] "\S+ (?P<path>\S+) [^"]*" (?P<status>\d+) (?P<size>\d+)'
      types: {status: int, size: int}
    inputs: [{from: lines}]
  - {id: failed, type: filter, parallelism: 2, with: {where: status >= 400}, inputs: [{from: requests}]}
  - {id: out, type: file, parallelism: 2, with: {dir: out}, inputs: [{from: failed}]}
