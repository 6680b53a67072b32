package api

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/workercall"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// stateLimit is longer than a worker waits for a busy task.
const stateLimit = 5 * time.Second

func (s *server) state(c call) (int, any, error) {
	query, err := url.ParseQuery(c.URL.RawQuery)
	if err != nil {
		return 0, nil, failf(http.StatusBadRequest, "percent-encode the key: %w", err)
	}
	_, t, _, err := s.named(c)
	if err != nil {
		return 0, nil, err
	}
	id, fields := c.PathValue("bolt"), query["key"]
	if err := checkKey(t.Spec, id, fields); err != nil {
		return 0, nil, err
	}
	find := s.liveValues
	if t.AtRest() {
		find = s.storedValues
		if t.Checkpoint == nil {
			return 0, nil, failf(http.StatusNotFound, "%s has ended with no checkpoint, so its state is gone", t.Spec.Name)
		}
	}
	for _, key := range readings(fields) {
		if values, err := find(c.Context(), t, id, key.canonical); err != nil {
			return 0, nil, failf(http.StatusServiceUnavailable, "cannot read the state of %s now: %w", id, err)
		} else if len(values) > 0 {
			return http.StatusOK, types.State{Key: key.values, Values: values, Live: !t.AtRest()}, nil
		}
	}
	return 0, nil, failf(http.StatusNotFound, "%s has nothing for the key %.200q", id, fields)
}

func checkKey(spec *topology.Spec, id string, fields []string) error {
	bolt := spec.Component(id)
	if bolt == nil || bolt.KeyStream() == nil {
		stateful := slices.DeleteFunc(spec.ComponentIDs(), func(id string) bool { return spec.Component(id).KeyStream() == nil })
		return failf(http.StatusNotFound, "%s has no stateful bolt %.80q; those that it has are %q", spec.Name, id, stateful)
	}
	switch want := bolt.KeyStream().Fields; {
	case len(want) == len(fields):
		return nil
	case len(want) == 0:
		return failf(http.StatusBadRequest, "%s has the global grouping, so give no key", id)
	default:
		return failf(http.StatusBadRequest, "the key of %s is %q; give one value for each field, not %d", id, want, len(fields))
	}
}

func (s *server) liveValues(ctx context.Context, t *fsm.Topology, bolt string, key []byte) (values control.Values, err error) {
	tasks := t.Spec.TaskIDs(bolt)
	task := tasks[wire.Owner(state.Hash(key), len(tasks))]
	reply, err := s.Node.Workers.WorkerOf(ctx, t, task, workercall.Request{Method: http.MethodGet, Path: control.StatePath(task, key), Limit: stateLimit})
	if err != nil {
		return nil, err
	} else if reply.Status != http.StatusOK {
		return nil, failf(reply.Status, "%s", bytes.TrimSpace(reply.Body))
	}
	err = decodeExactly(reply.Body, &values)
	return values, err
}

func (s *server) storedValues(ctx context.Context, t *fsm.Topology, bolt string, key []byte) (control.Values, error) {
	values, now := control.Values{}, time.Now().UnixMilli()
	for _, shard := range t.Checkpoint.Shards {
		if cover := shard.Covers[bolt]; cover.Has(wire.Owner(state.Hash(key), cover.Tasks)) {
			return values, shard.Read(0, s.fetcher(ctx)).Each(func(r *segment.Record) error {
				if r.Component == bolt && bytes.Equal(r.Key, key) && !state.Reserved(r.Table) && (r.Time == 0 || r.Time > now) {
					values.Add(r.Table, r.Record)
				}
				return ctx.Err()
			})
		}
	}
	return values, nil
}
