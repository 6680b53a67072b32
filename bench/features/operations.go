package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/cli/loopback"
)

// tallySpec keeps a count for each of so many keys.
const tallySpec = `{name: tally, workers: 3, spouts: [{id: keys, type: sequence, with: {count: %d}}],
	bolts: [{id: count, type: count, parallelism: 3, inputs: [{from: keys, grouping: fields, fields: [n]}]}]}`

// archive is a way to take state out of a cluster, and to put it into another.
type archive struct {
	save    func(ctx context.Context, c *loopback.Cluster, to *os.File) error
	restore func(ctx context.Context, c *loopback.Cluster, spec []byte, from *os.File) error
}

var (
	savepoint = archive{
		func(ctx context.Context, c *loopback.Cluster, to *os.File) error {
			return c.Client.Savepoint(ctx, "tally", to)
		},
		func(ctx context.Context, c *loopback.Cluster, spec []byte, from *os.File) error {
			_, err := c.Client.SubmitFrom(ctx, spec, from)
			return err
		},
	}
	backup = archive{
		func(ctx context.Context, c *loopback.Cluster, to *os.File) error { return c.Client.Backup(ctx, to) },
		func(ctx context.Context, c *loopback.Cluster, _ []byte, from *os.File) error {
			_, err := c.Client.Restore(ctx, from)
			return err
		},
	}
)

// rows has one for saving and one for restoring. The second checks both, and their ceiling is a hashed copy of the file.
func (a archive) rows(saving, restoring string, size int) []feature {
	half := func(i int) func(context.Context, *trial) (result, error) {
		return func(ctx context.Context, t *trial) (result, error) {
			both, err := once(&t.inputs, saving, func() ([2]result, error) { return a.measure(ctx, t) })
			return both[i], err
		}
	}
	return []feature{{saving, clustered, size, half(0)}, {restoring, clustered, size, half(1)}}
}

func (a archive) measure(ctx context.Context, t *trial) (r [2]result, _ error) {
	spec := fmt.Appendf(nil, tallySpec, t.n)
	file, err := t.createOutput()
	if err != nil {
		return r, err
	}
	defer file.Close()
	var first fixtures
	defer first.close()
	c, err := t.cluster(ctx, &first)
	if err != nil {
		return r, err
	}
	if _, err := c.Client.Submit(ctx, spec); err != nil {
		return r, err
	}
	if _, err := rig.Await(ctx, c.Client, "tally", rig.Finished); err != nil {
		return r, err
	}
	r[0].Cost, err = rig.MeasureCluster(ctx, c, func(ctx context.Context, _ rig.Awaiter) error { return a.save(ctx, c, file) })
	if err != nil {
		return r, err
	}
	first.close()
	c, err = t.cluster(ctx, &t.fixtures)
	if err != nil {
		return r, err
	}
	r[1].Cost, err = rig.MeasureCluster(ctx, c, func(ctx context.Context, await rig.Awaiter) error {
		if err := a.restore(ctx, c, spec, file); err != nil {
			return err
		}
		return await("tally", rig.Finished)
	})
	if err != nil {
		return r, err
	}
	r[0].ceiling, err = timed(func() error { return copyHashed(file.Name(), filepath.Join(t.dir, "copy")) })
	r[1].ceiling = r[0].ceiling
	return r, cmp.Or(err, checkKeys(ctx, c, t.n))
}

func checkKeys(ctx context.Context, c *loopback.Cluster, n int) error {
	for _, key := range []int{0, n / 2, n - 1} {
		state, err := c.Client.State(ctx, "tally", "count", fmt.Sprint(key))
		if err != nil {
			return err
		}
		if len(state.Values) != 1 || atoi(fmt.Sprint(state.Values)) != 1 {
			return fmt.Errorf("the key %d has %v", key, state.Values)
		}
	}
	return nil
}

func copyHashed(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.MultiWriter(out, sha256.New()), in)
	return errors.Join(err, out.Sync(), out.Close())
}

const (
	// quietSpec has a worker of its own, and a record every second.
	quietSpec = `{name: quiet-%d, spouts: [{id: ticks, type: sequence, with: {rate: 1}}],
		bolts: [{id: odd, type: filter, with: {where: n %% 2 == 1}, inputs: [{from: ticks}]}]}`
	crowdSize = 200
	// Each row about the crowd makes so many calls, or runs so many commands, one after another.
	calls, commands = 100, 10
)

// crowd is a cluster that runs many topologies.
type crowd struct {
	*loopback.Cluster
	// start is the nodes' cost, from the first submit until every topology had processed a record.
	start rig.Cost
}

func (t *trial) crowd(ctx context.Context) (crowd, error) {
	return once(&t.inputs, "crowd", func() (c crowd, err error) {
		c.Cluster, err = t.cluster(ctx, &t.inputs, "--slots", fmt.Sprint(t.n/3+1))
		if err != nil {
			return c, err
		}
		c.start, err = rig.MeasureCluster(ctx, c.Cluster, func(ctx context.Context, _ rig.Awaiter) (err error) {
			for i := 0; i < t.n && err == nil; i++ {
				_, err = c.Client.Submit(ctx, fmt.Appendf(nil, quietSpec, i))
			}
			for i := 0; i < t.n && err == nil; i++ {
				_, err = rig.Await(ctx, c.Client, fmt.Sprint("quiet-", i), func(t types.Topology) bool { return t.Component("odd").Executed > 0 })
			}
			return err
		})
		return c, err
	})
}

// submits has the ceiling of a process for each topology.
var submits = feature{"Submits, until all run", "API", crowdSize, func(ctx context.Context, t *trial) (r result, _ error) {
	ceiling, err := timed(func() error { return repeatedly(t.n, func() error { return t.version(ctx) }) })
	if err != nil {
		return r, err
	}
	c, err := t.crowd(ctx)
	return result{c.start, ceiling}, err
}}

func (t *trial) version(ctx context.Context) error {
	return exec.CommandContext(ctx, t.gale, "version").Run()
}

func repeatedly(times int, do func() error) (err error) {
	for i := 0; i < times && err == nil; i++ {
		err = do()
	}
	return err
}

// repeat times a call against its ceiling, which is given the call's reply. Each reply must have the text want. The cost
// is that of the nodes.
func repeat(ctx context.Context, c crowd, times int, want string, call func() ([]byte, error), ceiling func(reply []byte) error) (r result, err error) {
	var reply []byte
	r.Cost, err = rig.MeasureCluster(ctx, c.Cluster, func(context.Context, rig.Awaiter) error {
		return repeatedly(times, func() (err error) {
			reply, err = call()
			if err == nil && !bytes.Contains(reply, []byte(want)) {
				return fmt.Errorf("%q is missing from %.300s", want, reply)
			}
			return err
		})
	})
	if err != nil {
		return r, err
	}
	r.ceiling, err = timed(func() error { return repeatedly(times, func() error { return ceiling(reply) }) })
	return r, err
}

// apiCall's ceiling is a bare server that has the reply ready.
func apiCall(name, path, want string) feature {
	return feature{fmt.Sprintf("%s, %d calls", name, calls), "API", crowdSize, func(ctx context.Context, t *trial) (result, error) {
		c, err := t.crowd(ctx)
		if err != nil {
			return result{}, err
		}
		ready := make(chan []byte, 1)
		bare := endpoint{url: t.serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(<-ready) })}
		call := func() ([]byte, error) { return endpoint{c.URLs()[0], c.Token}.call(ctx, path, nil) }
		return repeat(ctx, c, calls, want, call, func(reply []byte) error {
			ready <- reply
			_, err := bare.call(ctx, "/", nil)
			return err
		})
	}}
}

// command's ceiling is `gale version`.
func command(want string, args ...string) feature {
	return feature{fmt.Sprintf("`gale %s`, %d times", args[0], commands), "CLI", crowdSize, func(ctx context.Context, t *trial) (result, error) {
		c, err := t.crowd(ctx)
		if err != nil {
			return result{}, err
		}
		call := func() ([]byte, error) {
			cmd := exec.CommandContext(ctx, t.gale, args...)
			cmd.Env = append(os.Environ(), "GALE_ADDR="+c.URLs()[0], "GALE_TOKEN="+c.Token)
			return cmd.Output()
		}
		return repeat(ctx, c, commands, want, call, func([]byte) error { return t.version(ctx) })
	}}
}
