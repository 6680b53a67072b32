# A Flux file, as Storm takes it. Run it with:
#   gale run examples/flux/meters.yaml --filter examples/flux/dev.properties
name: meters
config:
  topology.workers: ${workers}
  readings.count: ${readings}
spouts:
  - id: readings
    className: org.apache.storm.flux.wrappers.spouts.FluxShellSpout
    constructorArgs: [[python3, readings.py], [meter, watts]]
bolts:
  - id: peaks
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [[python3, peaks.py]]
    parallelism: 2
streams:
  - {from: readings, to: peaks, grouping: {type: FIELDS, args: [meter]}}
