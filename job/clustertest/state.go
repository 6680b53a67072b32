package clustertest

import (
	"context"
	"errors"
	"os"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/topology"
)

// Update replaces a running topology with a builder's, and returns once that runs. If it cannot start, the
// error says why, and the old one has come back. The components in dropState start afresh.
func (c *Cluster) Update(ctx context.Context, name string, b *topology.Builder, dropState ...string) error {
	ctx, cancel := bounded(ctx)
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
	ctx, cancel := bounded(ctx)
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
	ctx, cancel := bounded(ctx)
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
	ctx, cancel := bounded(ctx)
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
	ctx, cancel := bounded(ctx)
	defer cancel()
	return c.Client.State(ctx, name, bolt, key...)
}
