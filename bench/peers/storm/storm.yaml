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
