package workers

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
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
	"github.com/galestream/gale/topology/value"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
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
	var opened []segment.Kept
	defer func() {
		for _, blob := range opened {
			blob.Release()
		}
	}()
	open := func(name string) (segment.Blob, error) {
		path, err := c.Node.Blobs.Path(c.Context(), name)
		if err != nil {
			return nil, err
		}
		blob, err := segment.OpenFile(path, name)
		if err == nil {
			opened = append(opened, blob)
		}
		return blob, err
	}
	for _, shard := range t.Checkpoint.Shards {
		if cover := shard.Covers[bolt]; cover.Has(wire.Owner(state.Hash(key), cover.Tasks)) {
			return values, shard.Open(0, open).Each(func(r *segment.Record) error {
				if r.Component != bolt || !bytes.Equal(r.Key, key) {
					return nil
				}
				if !state.Reserved(r.Table) && !state.Shared(r.Table) && (r.Time == 0 || r.Time > now) {
					values.Add(r.Table, r.Record)
				}
				return c.Context().Err()
			})
		}
	}
	return values, nil
}

// maxReadings bounds how many keys are looked up for one request.
const maxReadings = 16

// reading is one way to understand what a user typed as a key.
type reading struct {
	values    []any
	canonical []byte
}

// readings lists the keys that the user may mean, in the order to try them.
func readings(fields []string) []reading {
	all := []reading{{values: []any{}}}
	for _, text := range fields {
		choices := fieldReadings(text)
		var longer []reading
		for _, r := range all {
			for _, c := range choices {
				longer = append(longer, reading{slices.Concat(r.values, c.values), slices.Concat(r.canonical, c.canonical)})
			}
		}
		all = longer[:min(len(longer), maxReadings)]
	}
	return all
}

// fieldReadings reads a field first as JSON, then as plain text, and last as a time or a duration. So 42 finds the
// number, or else the string, and "42" never finds the number.
func fieldReadings(text string) (choices []reading) {
	add := func(shown any, encoded []byte) {
		if wire.Holds(encoded, 1) {
			choices = append(choices, reading{[]any{shown}, wire.AppendKey(nil, encoded)})
		}
	}
	parsed, isJSON := jsonValue(text)
	if isJSON {
		add(parsed, appendJSON(nil, parsed))
	}
	add(text, wire.AppendString(nil, text))
	if _, err := value.ParseNumber(text); isJSON || err == nil {
		return choices
	}
	if t, err := new(value.TimeParser).Parse(value.OfText([]byte(text))); err == nil {
		add(value.OfTime(t).String(), wire.AppendTime(nil, t))
	} else if d, err := value.ParseDuration(text); err == nil {
		add(d, wire.AppendDuration(nil, d))
	}
	return choices
}

func jsonValue(text string) (parsed any, ok bool) {
	data := []byte(text)
	if !json.Valid(data) || len(bytes.TrimSpace(data)) < len(data) {
		return nil, false
	}
	err := decodeExactly(data, &parsed)
	return parsed, err == nil
}

// decodeExactly decodes numbers as json.Number, so that they lose no digits.
func decodeExactly(data []byte, into any) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return dec.Decode(into)
}

func appendJSON(dst []byte, parsed any) []byte {
	switch v := parsed.(type) {
	case string:
		return wire.AppendString(dst, v)
	case bool:
		return wire.AppendBool(dst, v)
	case json.Number:
		if number, err := value.ParseNumber(v.String()); err == nil {
			return wire.AppendScalar(dst, number)
		}
		f, _ := v.Float64() // one that is too large is an infinity
		return wire.AppendFloat(dst, f)
	case []any:
		dst = wire.AppendArrayHeader(dst, len(v))
		for _, element := range v {
			dst = appendJSON(dst, element)
		}
		return dst
	case map[string]any:
		dst = binary.BigEndian.AppendUint32(append(dst, msgpcode.Map32), uint32(len(v)))
		for _, name := range slices.Sorted(maps.Keys(v)) {
			dst = appendJSON(wire.AppendString(dst, name), v[name])
		}
		return dst
	}
	return wire.AppendNil(dst)
}
