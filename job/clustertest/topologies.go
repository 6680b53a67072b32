package clustertest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

// Submit starts a builder's topology.
func (c *Cluster) Submit(ctx context.Context, b *topology.Builder) (types.Summary, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	spec, err := c.upload(ctx, b)
	if err != nil {
		return types.Summary{}, err
	}
	return c.Client.Submit(ctx, spec)
}

// upload returns the spec that runs a builder's topology.
func (c *Cluster) upload(ctx context.Context, b *topology.Builder) ([]byte, error) {
	t, err := b.Build()
	if err != nil {
		return nil, err
	}
	key := c.jobs.add(t)
	placeholder := filepath.Join(c.dir, key)
	if err := os.WriteFile(placeholder, []byte(key), 0o600); err != nil {
		return nil, err
	}
	return c.Client.Upload(ctx, client.Program{Path: placeholder, Args: []string{key}, Resources: b.Resources})
}

// SubmitSpec starts the topology of a spec in YAML or JSON, whose paths must be absolute.
// It ships the resource folder, which may be relative to the working directory.
func (c *Cluster) SubmitSpec(ctx context.Context, spec string) (types.Summary, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	file, err := specfile.Parse([]byte(spec))
	if err != nil || file.Spec.Resources == "" {
		return c.Client.Submit(ctx, []byte(spec))
	}
	file.Spec.Resources, err = c.Client.UploadResources(ctx, file.Spec.Resources)
	if err != nil {
		return types.Summary{}, err
	}
	shipped, err := file.Marshal()
	if err != nil {
		return types.Summary{}, err
	}
	return c.Client.Submit(ctx, shipped)
}

// Await returns a topology's status once done accepts it. It gives up with an error if the topology ends first.
func (c *Cluster) Await(ctx context.Context, name string, done func(types.Topology) bool) (types.Topology, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	var accepted bool
	t, err := c.Client.Await(ctx, name, func(t types.Topology) bool {
		accepted = done(t)
		return accepted || t.Ended() && !t.Draining
	})
	switch {
	case err != nil:
		return t, fmt.Errorf("wait for %s: %w; last seen: %+v", name, err, t)
	case !accepted && t.Reason != "":
		return t, fmt.Errorf("%s has ended as %s: %s", name, t.Status, t.Reason)
	case !accepted:
		return t, fmt.Errorf("%s has ended as %s", name, t.Status)
	}
	return t, nil
}

// AwaitFinished returns a topology's final status, with an error unless that is "finished".
func (c *Cluster) AwaitFinished(ctx context.Context, name string) (types.Topology, error) {
	return c.Await(ctx, name, func(t types.Topology) bool { return t.Status == types.Finished })
}

// KillWorker stops the first running worker that has a task of a component, and returns when it is gone.
// As in a crash, its links break, nothing pending is finished, and its node starts it again. Unlike in
// one, its tasks see their context end and are closed.
func (c *Cluster) KillWorker(ctx context.Context, name, component string) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	node := c.nodes[0].running
	if err := node.Group.Sync(ctx); err != nil {
		return err
	}
	t := node.Machine.State().Named(name)
	if t == nil {
		return fmt.Errorf("there is no topology %q", name)
	}
	executors := t.Spec.Executors()
	for _, assigned := range t.Workers {
		w := c.workers.find(t.ID, assigned.ID)
		if w != nil && slices.ContainsFunc(assigned.Executors, func(e int) bool { return executors[e].Component == component }) {
			w.Kill()
			w.Wait(ctx)
			return ctx.Err()
		}
	}
	return fmt.Errorf("no running worker of %s has a task of %q", name, component)
}

// Call calls a DRPC function, and waits a few seconds for one that was just submitted to start. A request
// that failed, was late or was refused gives a *types.CallError.
func (c *Cluster) Call(ctx context.Context, function, argument string) (string, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	return c.Client.Call(ctx, function, argument)
}
