package main

import (
	"context"
	"errors"
	"os"

	"github.com/galestream/gale/topology"
)

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// rate spreads the first half over several checkpoints.
func rate() float64 {
	if exists("making") {
		return 100
	}
	return 0
}

// marks leaves the files that stall the sinks and halt the spout.
func marks(job string) func(topology.Tuple, topology.Output) error {
	return func(in topology.Tuple, _ topology.Output) error {
		if mark := map[int64]string{200: ".stall", 300: ".halt"}[in.Int("n")]; mark != "" && exists("making") {
			return os.WriteFile(job+mark, nil, 0o600)
		}
		return nil
	}
}

type halting struct {
	topology.SpoutType
	job string
}

func (h halting) OpenSpout(task topology.Task) (topology.Spout, error) {
	spout, err := h.SpoutType.OpenSpout(task)
	if err != nil || !exists("making") {
		return spout, err
	}
	return haltingSpout{spout, spout.(topology.Resumer), h.job}, nil
}

type haltingSpout struct {
	topology.Spout
	topology.Resumer
	job string
}

func (h haltingSpout) Next(out topology.Output) error {
	if exists(h.job + ".halt") {
		return nil
	}
	return h.Spout.Next(out)
}

type stalling struct{ topology.BoltType }

func (s stalling) OpenBolt(task topology.Task) (topology.Bolt, error) {
	bolt, err := s.BoltType.OpenBolt(task)
	if err != nil || !exists("making") {
		return bolt, err
	}
	return stallingSink{bolt, bolt.(topology.Committer)}, nil
}

type stallingSink struct {
	topology.Bolt
	topology.Committer
}

func (s stallingSink) Commit(ctx context.Context, batch topology.Batch) error {
	if exists("exact.stall") {
		return topology.Transient(errors.New("stalled while the fixture is made"))
	}
	return s.Committer.Commit(ctx, batch)
}
