// Package components lists the ready-made spouts and bolts that a spec file can name. Each lives in a
// package of its own, which a Go program imports directly so as to link only those that it uses.
package components

import (
	"github.com/galestream/gale/components/count"
	"github.com/galestream/gale/components/drpc"
	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/join"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/components/shell"
	"github.com/galestream/gale/components/split"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

// Catalog returns every ready-made component by its type name.
func Catalog() specfile.Catalog {
	return specfile.Catalog{
		Spouts: map[string]func() topology.SpoutType{
			"drpc":     func() topology.SpoutType { return new(drpc.Spout) },
			"file":     func() topology.SpoutType { return new(file.Spout) },
			"sequence": func() topology.SpoutType { return new(sequence.Spout) },
			"shell":    func() topology.SpoutType { return new(shell.Spout) },
		},
		Bolts: map[string]func() topology.BoltType{
			"count":  func() topology.BoltType { return new(count.Bolt) },
			"file":   func() topology.BoltType { return new(file.Bolt) },
			"join":   func() topology.BoltType { return new(join.Bolt) },
			"return": func() topology.BoltType { return new(drpc.Return) },
			"shell":  func() topology.BoltType { return new(shell.Bolt) },
			"split":  func() topology.BoltType { return new(split.Bolt) },
			"window": func() topology.BoltType { return new(window.Bolt) },
		},
	}
}
