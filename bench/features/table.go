package main

import (
	"context"
	"slices"
)

const million = 1_000_000

// from is a job that is about its source, or about its steps.
func from(in func(context.Context, *trial) (source, error), steps ...step) pipeline {
	return pipeline{source: in, steps: steps, sink: fileSink}
}

// into is a job that is about its sink.
func into(out func(context.Context, *trial) (sink, error)) pipeline {
	return pipeline{source: jsonFile.source, sink: out}
}

func inPython(p pipeline) pipeline {
	p.bare = barePython
	return p
}

// features lists the rows. Those with many topologies are last, since their cluster is kept.
func features() []feature {
	const topology = "/api/v1/topologies/quiet-0"
	return slices.Concat(
		from(jsonFile.source, sample).rows("`file` spout, JSON Lines", 2*million, local, clustered),
		from(jsonArray.source, sample).rows("`file` spout, a JSON array", 2*million, local),
		from(gzipFile.source, sample).rows("`file` spout, gzipped JSON Lines", million, local),
		from(manyFiles.source, sample).rows("`file` spout, files of 100 records", million/2, local),
		from(csvFile.source, sample).rows("`file` spout, CSV", 2*million, local),
		from(latinFile.source, sample).rows("`file` spout, CSV in Windows-1252", 2*million, local),
		from(logText.source, sampleText).rows("`file` spout, lines", 2*million, local),
		from(multiLine.source, sampleText).rows("`file` spout, records of two lines", 2*million, local),
		into(fileSink).rows("`file` bolt", 2*million, local, clustered),
		into(fileSink).exactlyOnce().rows("`file` bolt, exactly once", 2*million, local),
		into(logSink).rows("`log` bolt", million, local),

		from(jsonFile.source, filtered, sample).rows("`filter`", 2*million, local),
		from(jsonFile.source, mapped, sample).rows("`map`", 2*million, local, clustered),
		from(jsonFile.source, routed, sample).rows("`route`", 2*million, local),
		from(jsonText.source, parsed, sample).rows("`json`", 2*million, local),
		from(logText.source, extracted, sample).rows("`extract`", 2*million, local),
		from(jsonFile.source, split).rows("`split`", 2*million, local),
		from(jsonFile.source, counted, sample).rows("`count`, a key for each record", 2*million, local),
		from(jsonFile.source, tumbling).rows("`window`, tumbling", 2*million, local, clustered),
		from(jsonFile.source, ranking).rows("`window`, with `mean`, `max` and `top`", 2*million, local),
		from(jsonFile.source, hopping).rows("`window`, sliding", 2*million, local),
		from(jsonFile.source, sessions).rows("`window`, sessions", 2*million, local),
		from(jsonFile.source, hundreds).rows("`window`, of 100 tuples", 2*million, local),
		from(jsonFile.source, joined, sample).rows("`join`", 2*million, local),

		goJob("row").rows("Go, `Row`", 4*million, local),
		goJob("emit").rows("Go, `Emit`", 4*million, local, clustered),
		goJob("struct").rows("Go, structs", 4*million, local, clustered),
		inPython(from(pythonSource, sample)).rows("Python spout", million/5, local),
		inPython(from(jsonFile.source, python, sample)).rows("Python bolt", million/5, local),

		from(ingest(1).source, sample).rows("`http` spout, a record in a call", 50_000, local, clustered),
		from(ingest(1000).source, sample).rows("`http` spout, 1,000 in a call", million, local, clustered),
		from(ingest(5000).source, sample).exactlyOnce().rows("`http` spout, 5,000 in a call, exactly once", million, clustered),
		pipeline{source: drpc.source, sink: replies}.rows("DRPC", 50_000, clustered),
		from(feedSource, sample).rows("`feed` spout", million, local),
		into(webhook(1)).rows("`webhook` bolt", 50_000, local),
		into(webhook(500)).rows("`webhook` bolt, batches of 500", million, local),

		from(redisSource, sample).rows("`redis` spout", million/2, local),
		into(redisStream).rows("`redis` bolt, a stream", million/2, local),
		into(redisHashes).rows("`redis` bolt, hashes", million/2, local),
		into(postgresSink(false)).rows("`postgres` bolt", million, local),
		into(postgresSink(false)).exactlyOnce().rows("`postgres` bolt, exactly once", million, local, clustered),
		into(postgresSink(true)).rows("`postgres` bolt, upserts", million/2, local),
		from(kafkaSource, sample).rows("`kafka` spout", 2*million, local, clustered),
		into(kafkaSink).rows("`kafka` bolt", 2*million, local),
		into(kafkaSink).exactlyOnce().rows("`kafka` bolt, exactly once", 2*million, local, clustered),

		savepoint.rows("Savepoint", "Submit from a savepoint", 3*million),
		backup.rows("Backup", "Restore", 3*million),
		[]feature{
			submits,
			apiCall("List of topologies", "/api/v1/topologies", "quiet-0"),
			apiCall("Status", topology, `"odd"`),
			apiCall("Metrics with history", topology+"/metrics", `"odd"`),
			apiCall("Nodes", "/api/v1/cluster", "slots_used"),
			apiCall("Events", "/api/v1/events", "quiet-"),
			apiCall("Prometheus", "/metrics", "quiet-"),
			apiCall("Storm's topology summary", "/api/v1/topology/summary", "quiet-0"),
			command("odd", "status", "quiet-0"),
			command("quiet-0", "list"),
			command("quiet-0", "top", "--json"),
		},
	)
}
