package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/internal/servers/daemon"
)

// The ways to run a job.
const (
	local     = "`gale run`"
	clustered = "3 workers"
)

// source is a spout with its input, and a plain way to read the same.
type source struct {
	// spout is the keys of a spout's spec, but for its id.
	spout string
	// program, in place of spout, is the arguments of a job in Go.
	program []string
	read    func(yield func(*record)) error
	// drive, if set, feeds or watches a spout that never ends, and returns when its input has been processed.
	drive func(ctx context.Context, api endpoint) error
}

// endpoint is where a job takes calls.
type endpoint struct{ url, token string }

// step is some bolts, and a plain loop's way to do the same.
type step struct {
	// bolts are the keys of each, but for its id. FROM stands for the input from the component before.
	bolts []string
	// timed says that the spout needs an event time.
	timed bool
	// plain returns what takes each record, and what is called at the end, if anything.
	plain func(emit func(*record)) (each func(*record), end func())
}

// sink is a bolt with the place that it writes to, and a bare client's way to write the same.
type sink struct {
	bolt string
	// The client has so many writers, each of which writes batches of a size.
	writers, batch int
	write          func([]record) error
	// take returns what has been written since the last call.
	take func() (tally, error)
}

// pipeline is a job whose ceiling is made of the plain forms of its parts.
type pipeline struct {
	source func(context.Context, *trial) (source, error)
	steps  []step
	sink   func(context.Context, *trial) (sink, error)
	// guarantee is the default if it is empty.
	guarantee string
	// bare, if set, is timed as the ceiling. The plain forms then give only the right result.
	bare func(context.Context, *trial) error
}

func (p pipeline) exactlyOnce() pipeline {
	p.guarantee = "exactly-once"
	return p
}

// rows returns a row for each way.
func (p pipeline) rows(name string, size int, ways ...string) (rows []feature) {
	for _, way := range ways {
		rows = append(rows, feature{name, way, size, func(ctx context.Context, t *trial) (result, error) { return p.measure(ctx, t, way) }})
	}
	return rows
}

func (p pipeline) measure(ctx context.Context, t *trial, way string) (r result, err error) {
	in, err := p.source(ctx, t)
	if err != nil {
		return r, err
	}
	out, err := p.sink(ctx, t)
	if err != nil {
		return r, err
	}
	var want tally
	r.ceiling, err = timed(func() error { return p.runPlain(in, out, &want) })
	if err := cmp.Or(err, out.check(want)); err != nil {
		return r, fmt.Errorf("the ceiling: %w", err)
	}
	if p.bare != nil {
		r.ceiling, err = timed(func() error { return p.bare(ctx, t) })
	}
	if err != nil {
		return r, err
	}
	if way == local {
		r.Cost, err = t.runLocally(ctx, in, p.spec(in, out, 1))
	} else {
		r.Cost, err = t.runOnCluster(ctx, in, p.spec(in, out, 3))
	}
	if err != nil {
		return r, err
	}
	return r, out.check(want)
}

func timed(run func() error) (seconds float64, _ error) {
	start := time.Now()
	err := run()
	return time.Since(start).Seconds(), err
}

func (s sink) check(want tally) error {
	got, err := s.take()
	if err == nil && got != want {
		return fmt.Errorf("it wrote %+v, and not %+v", got, want)
	}
	return err
}

func (p pipeline) runPlain(in source, out sink, written *tally) error {
	var writers errgroup.Group
	writers.SetLimit(out.writers)
	batch := make([]record, 0, out.batch)
	flush := func() {
		if full := batch; len(full) > 0 {
			writers.Go(func() error { return out.write(full) })
		}
		batch = make([]record, 0, out.batch)
	}
	emit := func(r *record) {
		written.add(r.Watts)
		batch = append(batch, *r)
		if len(batch) == out.batch {
			flush()
		}
	}
	ends := []func(){flush}
	for i := range p.steps {
		var end func()
		emit, end = p.steps[len(p.steps)-1-i].plain(emit)
		if end != nil {
			ends = append([]func(){end}, ends...)
		}
	}
	err := in.read(emit)
	for _, end := range ends {
		end()
	}
	return errors.Join(err, writers.Wait())
}

// spec has one task of each component. They are called c0, c1 and so on.
func (p pipeline) spec(in source, out sink, workers int) string {
	var bolts []string
	for _, s := range p.steps {
		bolts = append(bolts, s.bolts...)
		if s.timed {
			in.spout += ", event_time: {field: ts}"
		}
	}
	spec := fmt.Sprintf("name: job\nworkers: %d\nspouts: [{id: c0, %s}]\nbolts:\n", workers, in.spout)
	for i, bolt := range append(bolts, out.bolt) {
		if !strings.Contains(bolt, "FROM") {
			bolt += ", inputs: [{FROM}]"
		}
		spec += fmt.Sprintf("  - {id: c%d, %s}\n", i+1, strings.ReplaceAll(bolt, "FROM", fmt.Sprint("from: c", i)))
	}
	if p.guarantee != "" {
		spec += "config: {guarantee: " + p.guarantee + "}\n"
	}
	return spec
}

// runLocally times a process from its start to its exit. What it prints goes to the folder out.
func (t *trial) runLocally(ctx context.Context, in source, spec string) (rig.Cost, error) {
	path := filepath.Join(t.dir, "job.yaml")
	if err := os.WriteFile(path, []byte(spec), 0o600); err != nil {
		return rig.Cost{}, err
	}
	printed, err := t.createOutput()
	if err != nil {
		return rig.Cost{}, err
	}
	defer printed.Close()
	ports, err := daemon.New("ports", 0)
	if err != nil {
		return rig.Cost{}, err
	}
	defer ports.Close()
	token := rand.Text()
	cmd := exec.CommandContext(ctx, t.gale, "run", path)
	if in.program != nil {
		cmd = exec.CommandContext(ctx, t.self, in.program...)
	}
	cmd.Dir = t.dir
	cmd.Env = append(os.Environ(), fmt.Sprint("GALE_INGEST_PORT=", ports.Port), "GALE_TOKEN="+token)
	if in.drive == nil {
		return rig.RunCommand(ctx, cmd, printed, nil)
	}
	api := endpoint{fmt.Sprint("http://127.0.0.1:", ports.Port), token}
	return rig.RunCommand(ctx, cmd, printed, func(ctx context.Context) error { return in.drive(ctx, api) })
}

// runOnCluster times a job on three fresh nodes, from its submit to its end. The cost includes theirs.
func (t *trial) runOnCluster(ctx context.Context, in source, spec string) (rig.Cost, error) {
	c, err := t.cluster(ctx, &t.fixtures)
	if err != nil {
		return rig.Cost{}, err
	}
	if in.program != nil {
		uploaded, err := c.Client.Upload(ctx, client.Program{Path: t.self, Args: in.program})
		if err != nil {
			return rig.Cost{}, err
		}
		spec = string(uploaded)
	}
	return rig.MeasureCluster(ctx, c, func(ctx context.Context, await rig.Awaiter) error {
		if _, err := c.Client.Submit(ctx, []byte(spec)); err != nil {
			return err
		}
		if in.drive == nil {
			return await("job", rig.Finished)
		}
		if err := await("job", func(t types.Topology) bool { return t.Status == types.Active }); err != nil {
			return err
		}
		if err := in.drive(ctx, endpoint{c.URLs()[0], c.Token}); err != nil {
			return err
		}
		if _, err := c.Client.Kill(ctx, "job", nil); err != nil {
			return err
		}
		return await("job", func(t types.Topology) bool { return t.Ended() && !t.Draining })
	})
}
