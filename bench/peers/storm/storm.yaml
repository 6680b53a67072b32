# The ports are Storm's own, since the harness has a network to itself.
storm.local.hostname: 127.0.0.1
storm.zookeeper.servers: [127.0.0.1]
nimbus.seeds: [127.0.0.1]
worker.childopts: -Xmx2g -XX:+UseParallelGC
# These only shorten the start.
nimbus.monitor.freq.secs: 2
supervisor.monitor.frequency.secs: 1
storm.nimbus.retry.times: 0
# On a busy machine, a worker that is slow to start is not started again.
supervisor.worker.start.timeout.secs: 480
nimbus.task.launch.secs: 480
# With more threads than cores, a thread that has nothing to do had better sleep at once.
topology.bolt.wait.progressive.level2.count: 0
topology.backpressure.wait.progressive.level2.count: 0
