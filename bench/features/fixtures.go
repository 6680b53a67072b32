package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"

	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/servers/kafka"
	"github.com/galestream/gale/internal/servers/postgres"
	"github.com/galestream/gale/internal/servers/redis"
)

// fixtures are things that are made when a row first needs them, and removed together.
type fixtures struct {
	made     map[string]any
	cleanUps []func()
}

// once returns what is known by a key, and first makes it if need be.
func once[T any](f *fixtures, key string, create func() (T, error)) (T, error) {
	if made, ok := f.made[key].(T); ok {
		return made, nil
	}
	made, err := create()
	if err != nil {
		return made, err
	}
	if f.made == nil {
		f.made = map[string]any{}
	}
	f.made[key] = made
	if closer, ok := any(made).(interface{ Close() }); ok {
		f.onClose(closer.Close)
	}
	return made, nil
}

func (f *fixtures) onClose(cleanUp func()) { f.cleanUps = append(f.cleanUps, cleanUp) }

func (f *fixtures) close() {
	for _, cleanUp := range slices.Backward(f.cleanUps) {
		cleanUp()
	}
	*f = fixtures{}
}

func (b *bench) kafka() (*kafka.Broker, error) {
	if err := kafka.Installed(); err != nil {
		return nil, err
	}
	return once(&b.kept, "kafka", kafka.Start)
}

func (b *bench) postgres() (*postgres.Server, error) {
	return once(&b.kept, "postgres", func() (*postgres.Server, error) { return postgres.New() })
}

func (t *trial) redis() (*redis.Server, error) {
	return once(&t.fixtures, "redis", func() (*redis.Server, error) { return redis.New() })
}

// cluster starts three nodes, which last as long as owner.
func (b *bench) cluster(ctx context.Context, owner *fixtures, args ...string) (*loopback.Cluster, error) {
	c, err := rig.Cluster(ctx, loopback.Config{Binary: b.gale, Nodes: 3, Dir: b.root, Args: args})
	if err == nil {
		owner.onClose(c.Stop)
	}
	return c, err
}

// serve starts an HTTP server on loopback, and returns its URL.
func (t *trial) serve(handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.onClose(server.Close)
	return server.URL
}
