package clustertest

import (
	"context"
	"errors"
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
	ctx, cancel := withTimeout(ctx)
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
	ctx, cancel := withTimeout(ctx)
	defer cancel()
	file, err := specfile.Parse([]byte(spec))
	if err != nil || file.Spec.Resources == "" {
		return c.Client.Submit(ctx, []byte(spec))
	}
	if _, err := c.jobs.catalog.Accept(file); err != nil && file.Program == "" {
		return types.Summary{}, err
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
	ctx, cancel := withTimeout(ctx)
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
	ctx, cancel := withTimeout(ctx)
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
	ctx, cancel := withTimeout(ctx)
	defer cancel()
	return c.Client.Call(ctx, function, argument)
}

// Update replaces a running topology with a builder's, and returns once that runs. If it cannot start, the
// error says why, and the old one has come back. The components in dropState start afresh.
func (c *Cluster) Update(ctx context.Context, name string, b *topology.Builder, dropState ...string) error {
	ctx, cancel := withTimeout(ctx)
	defer cancel()
	spec, err := c.upload(ctx, b)
	if err != nil {
		return err
	}
	updating, err := c.Client.Update(ctx, name, spec, client.UpdateOptions{DropState: dropState})
	if err != nil {
		return err
	}
	return c.Client.AwaitUpdate(ctx, updating, nil)
}

// Resume starts a killed or failed topology from where it stopped, and returns once it runs. A builder that is
// not nil replaces its code, as in Update.
func (c *Cluster) Resume(ctx context.Context, name string, b *topology.Builder, dropState ...string) (err error) {
	ctx, cancel := withTimeout(ctx)
	defer cancel()
	var spec []byte
	if b != nil {
		spec, err = c.upload(ctx, b)
		if err != nil {
			return err
		}
	}
	resumed, err := c.Client.Resume(ctx, name, spec, client.UpdateOptions{DropState: dropState})
	if err != nil {
		return err
	}
	return c.Client.AwaitResume(ctx, resumed, nil)
}

// Savepoint writes a topology's state and positions to a new file.
func (c *Cluster) Savepoint(ctx context.Context, name, path string) error {
	ctx, cancel := withTimeout(ctx)
	defer cancel()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(c.Client.Savepoint(ctx, name, f), f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// SubmitFrom is like Submit, and starts from a savepoint. The components in dropState start afresh.
func (c *Cluster) SubmitFrom(ctx context.Context, b *topology.Builder, path string, dropState ...string) (types.Summary, error) {
	ctx, cancel := withTimeout(ctx)
	defer cancel()
	f, err := os.Open(path)
	if err != nil {
		return types.Summary{}, err
	}
	defer f.Close()
	spec, err := c.upload(ctx, b)
	if err != nil {
		return types.Summary{}, err
	}
	return c.Client.SubmitFrom(ctx, spec, f, dropState...)
}

// State returns what a bolt keeps for a key, as client.Client.State does.
func (c *Cluster) State(ctx context.Context, name, bolt string, key ...string) (types.State, error) {
	ctx, cancel := withTimeout(ctx)
	defer cancel()
	return c.Client.State(ctx, name, bolt, key...)
}
