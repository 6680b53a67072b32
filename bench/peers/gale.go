package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/cli/loopback"
)

// submission is a job on three fresh nodes.
type submission struct {
	job
	cluster  *loopback.Cluster
	topology string
}

func (b *bench) program(j job, dir string) client.Program {
	n := strconv.Itoa
	args := []string{"-workers", n(j.workers), "-spouts", n(j.spouts), "-guarantee", string(j.guarantee)}
	if j.size > 0 {
		return client.Program{Path: filepath.Join(b.bin, "tuples"), Args: append(args, "-bolts", n(j.counts), "-size", n(j.size))}
	}
	return client.Program{Path: filepath.Join(b.bin, "wordcount"), Args: append(args,
		"-splits", n(j.splits), "-counts", n(j.counts), "-passes", n(j.passes), "-stay="+strconv.FormatBool(j.stay),
		"-rate", n(j.rate), "-latencies", dir, cmp.Or(j.text, b.Text))}
}

func (b *bench) startGale(ctx context.Context, j job, dir string) (engine, error) {
	c, err := rig.Cluster(ctx, loopback.Config{Binary: b.gale, Nodes: 3, Dir: dir, Host: j.host})
	if err != nil {
		return nil, err
	}
	var submitted types.Summary
	if j.steps != nil {
		submitted, err = c.Client.Submit(ctx, numbersSpec(j, dir))
	} else {
		submitted, err = c.Client.SubmitProgram(ctx, b.program(j, dir))
	}
	if err == nil && j.passes == 0 {
		_, err = rig.Await(ctx, c.Client, submitted.Name, rig.ActiveOn(j.workers))
	}
	if err != nil {
		c.Stop()
		return nil, err
	}
	return &submission{j, c, submitted.Name}, nil
}

func (s *submission) metrics(ctx context.Context) (metrics, error) {
	t, err := s.cluster.Client.Status(ctx, s.topology)
	if err != nil {
		return nil, err
	} else if t.Ended() && t.Status != types.Finished {
		return nil, fmt.Errorf("it is %s: %s", t.Status, t.Reason)
	}
	spout, last := t.Components[0], t.Components[len(t.Components)-1]
	f := metrics{
		"lines": float64(spout.Acked), "replayed": float64(spout.Failed), "words": float64(last.Executed),
		"distinct": last.Gauges["distinct"], "squares": last.Gauges["squares"],
	}
	if last.Spout {
		f["words"] = float64(spout.Emitted)
	}
	if t.Checkpoint != nil {
		f["checkpoints"] = float64(t.Checkpoint.ID)
		f["replayed"] += float64(t.Checkpoint.Rollbacks)
	}
	if t.Status == types.Finished {
		f["ended"] = float64(s.spouts)
	}
	return f, nil
}

func (s *submission) stop() { s.cluster.Stop() }
