// Package components lists the ready-made spouts and bolts that a spec file can name. Each lives in a
// package of its own, which a Go program imports directly so as to link only those that it uses.
package components

import (
	"github.com/galestream/gale/components/count"
	"github.com/galestream/gale/components/drpc"
	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/join"
	"github.com/galestream/gale/components/kafka"
	"github.com/galestream/gale/components/log"
	"github.com/galestream/gale/components/postgres"
	"github.com/galestream/gale/components/redis"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/components/shell"
	"github.com/galestream/gale/components/split"
	"github.com/galestream/gale/components/transform"
	"github.com/galestream/gale/components/web"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

// Catalog returns every ready-made component by its type name.
func Catalog() specfile.Catalog {
	return specfile.Catalog{
		Spouts: map[string]func() topology.SpoutType{
			"drpc":     func() topology.SpoutType { return new(drpc.Spout) },
			"feed":     func() topology.SpoutType { return new(web.Feed) },
			"file":     func() topology.SpoutType { return new(file.Spout) },
			"http":     func() topology.SpoutType { return new(web.Ingest) },
			"kafka":    func() topology.SpoutType { return new(kafka.Spout) },
			"redis":    func() topology.SpoutType { return new(redis.Spout) },
			"sequence": func() topology.SpoutType { return new(sequence.Spout) },
			"shell":    func() topology.SpoutType { return new(shell.Spout) },
		},
		Bolts: map[string]func() topology.BoltType{
			"count":    func() topology.BoltType { return new(count.Bolt) },
			"extract":  func() topology.BoltType { return new(transform.Extract) },
			"file":     func() topology.BoltType { return new(file.Bolt) },
			"filter":   func() topology.BoltType { return new(transform.Filter) },
			"join":     func() topology.BoltType { return new(join.Bolt) },
			"json":     func() topology.BoltType { return new(transform.JSON) },
			"kafka":    func() topology.BoltType { return new(kafka.Bolt) },
			"log":      func() topology.BoltType { return new(log.Bolt) },
			"map":      func() topology.BoltType { return new(transform.Map) },
			"postgres": func() topology.BoltType { return new(postgres.Bolt) },
			"redis":    func() topology.BoltType { return new(redis.Bolt) },
			"return":   func() topology.BoltType { return new(drpc.Return) },
			"route":    func() topology.BoltType { return new(transform.Route) },
			"shell":    func() topology.BoltType { return new(shell.Bolt) },
			"split":    func() topology.BoltType { return new(split.Bolt) },
			"webhook":  func() topology.BoltType { return new(web.Webhook) },
			"window":   func() topology.BoltType { return new(window.Bolt) },
		},
	}
}
