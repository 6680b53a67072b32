// Package prom writes a node's metrics in Prometheus's text format. Each series comes from only one node, so
// sums over all of them count nothing twice: a node gives its own and its workers', and the leader the cluster's.
package prom

import (
	"bytes"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/version"
	"github.com/galestream/gale/topology"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"
)

// ContentType is that of Text.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// View is what one node knows.
type View struct {
	// Self is the node's name.
	Self    string
	Slots   int
	State   *fsm.State
	Cluster types.Cluster
	Workers []Worker
}

// Worker is one that is assigned to the node. Report is nil unless it is running.
type Worker struct {
	Spec   *topology.Spec
	ID     int
	Starts uint64
	Report *control.Report
}

// Text returns the metrics of a view, and those of this process.
func Text(v View) ([]byte, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{v}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	families, err := registry.Gather()
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			return nil, err
		}
	}
	return text.Bytes(), nil
}

type collector struct{ View }

// Describe sends nothing, as the series vary with the view.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s := series{out: out, descs: map[string]*prometheus.Desc{}}
	c.node(s.with("node", c.Self))
	for _, w := range c.Workers {
		w.collect(s.with("node", c.Self))
	}
	if c.Cluster.Leader == c.Self {
		c.cluster(s)
	}
}

func (v View) node(s series) {
	s.with("version", version.String()).gauge("node_info", "Always 1.", 1)
	s.gauge("node_is_leader", "Whether this node leads.", oneIf(v.Cluster.Leader == v.Self))
	s.gauge("node_has_leader", "Whether this node knows of a leader.", oneIf(v.Cluster.Leader != ""))
	s.gauge("node_raft_term", "The Raft term, which rises with every election.", float64(v.Cluster.Term))
	s.gauge("node_raft_index", "The Raft index of the last change that this node has applied.", float64(v.State.Index))
	s.gauge("node_slots", "The most workers that this node runs.", float64(v.Slots))
	for _, n := range v.Cluster.Nodes {
		if n.Name == v.Self {
			s.gauge("node_slots_used", "The workers that are assigned to this node.", float64(n.SlotsUsed))
			break
		}
	}
}

var statuses = []fsm.Status{fsm.Starting, fsm.Active, fsm.Inactive, fsm.Rebalancing, fsm.Finished, fsm.Failed, fsm.Killed}

func (v View) cluster(s series) {
	for _, n := range v.Cluster.Nodes {
		member := s.with("node", n.Name)
		member.gauge("cluster_node_up", "Whether gossip finds a member alive.", oneIf(n.Alive))
		member.gauge("cluster_node_votes", "Whether a member is a voter.", oneIf(n.Voter))
	}
	for _, t := range v.State.Current() {
		s := s.with("topology", t.Spec.Name)
		for _, status := range statuses {
			s.with("status", string(status)).gauge("topology_status", "1 for the status that a topology has, and 0 for the others.", oneIf(t.Status() == status))
		}
		s.gauge("topology_workers", "The workers that a topology has been given.", float64(len(t.Workers)))
		s.gauge("topology_workers_wanted", "The workers that a topology asks for.", float64(t.Spec.Workers))
		s.gauge("topology_dead_letters", "The dead letters that are stored.", float64(t.DeadLetters()))
		if t.Spec.Checkpoints() {
			s.counter("topology_rollbacks_total", "How often a topology has rolled back to a checkpoint.", float64(t.Rollbacks.Count))
			s.gauge("checkpoint_size_bytes", "The size of the last checkpoint.", float64(t.Checkpoint.Bytes()))
		}
	}
}
