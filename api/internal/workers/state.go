package workers

import (
	"bytes"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/workercall"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// stateTimeout is longer than a worker waits for a busy task.
const stateTimeout = 5 * time.Second

// State gives what a bolt keeps for a key: from the running task, or from the last checkpoint if the topology has ended.
func State(c *rest.Call) (any, error) {
	query, err := url.ParseQuery(c.URL.RawQuery)
	if err != nil {
		return nil, rest.BadRequestf("percent-encode the key: %w", err)
	}
	t, err := c.Topology()
	if err != nil {
		return nil, err
	}
	id, fields := c.PathValue("bolt"), query["key"]
	if err := checkKey(t.Spec, id, fields); err != nil {
		return nil, err
	}
	find := liveValues
	if t.Terminated() {
		find = storedValues
		if t.Checkpoint == nil {
			return nil, rest.Errorf(http.StatusNotFound, "%s has ended with no checkpoint, so its state is gone", t.Spec.Name)
		}
	}
	for _, key := range readings(fields) {
		if values, err := find(c, t, id, key.canonical); err != nil {
			return nil, rest.Errorf(http.StatusServiceUnavailable, "cannot read the state of %s now: %w", id, err)
		} else if len(values) > 0 {
			return types.State{Key: key.values, Values: values, Live: !t.Terminated()}, nil
		}
	}
	return nil, rest.Errorf(http.StatusNotFound, "%s has nothing for the key %.200q", id, fields)
}

func checkKey(spec *topology.Spec, id string, fields []string) error {
	bolt := spec.Component(id)
	if bolt == nil || bolt.KeyStream() == nil {
		stateful := slices.DeleteFunc(spec.ComponentIDs(), func(id string) bool { return spec.Component(id).KeyStream() == nil })
		return rest.Errorf(http.StatusNotFound, "%s has no stateful bolt %.80q; its stateful bolts are %q", spec.Name, id, stateful)
	}
	switch want := bolt.KeyStream().Fields; {
	case len(want) == len(fields):
		return nil
	case len(want) == 0:
		return rest.BadRequestf("%s has the global grouping, so give no key", id)
	default:
		return rest.BadRequestf("the key of %s is %q; give one value for each field, not %d", id, want, len(fields))
	}
}

func liveValues(c *rest.Call, t *fsm.Topology, bolt string, key []byte) (values control.Values, err error) {
	tasks := t.Spec.TaskIDs(bolt)
	task := tasks[wire.Owner(state.Hash(key), len(tasks))]
	reply, err := c.Node.Workers.WorkerOf(c.Context(), t, task, workercall.Request{Method: http.MethodGet, Path: control.StatePath(task, key), Limit: stateTimeout})
	if err != nil {
		return nil, err
	} else if reply.Status != http.StatusOK {
		return nil, rest.Errorf(reply.Status, "%s", bytes.TrimSpace(reply.Body))
	}
	err = decodeExactly(reply.Body, &values)
	return values, err
}

func storedValues(c *rest.Call, t *fsm.Topology, bolt string, key []byte) (control.Values, error) {
	values, now := control.Values{}, time.Now().UnixMilli()
	fetch := func(name string) ([]byte, error) { return c.Node.Blobs.Read(c.Context(), name) }
	for _, shard := range t.Checkpoint.Shards {
		if cover := shard.Covers[bolt]; cover.Has(wire.Owner(state.Hash(key), cover.Tasks)) {
			return values, shard.Read(0, fetch).Each(func(r *segment.Record) error {
				if r.Component == bolt && bytes.Equal(r.Key, key) && !state.Reserved(r.Table) && (r.Time == 0 || r.Time > now) {
					values.Add(r.Table, r.Record)
				}
				return c.Context().Err()
			})
		}
	}
	return values, nil
}
