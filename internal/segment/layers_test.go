package segment

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

func newSpool(t testing.TB) *Spool {
	dir := t.TempDir()
	spool := NewSpool(folder(func() (string, error) { return dir, nil }), 0, func(err error) { t.Error(err) })
	t.Cleanup(spool.Close)
	return spool
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type modelKey struct{ table, key, sub string }

// model is a component's state as a plain map, and as each task's changes and layers.
type model struct {
	spool *Spool
	limit int
	want  map[modelKey]string
	tasks []*modelTask
}

type modelTask struct {
	groups state.Groups
	heap   *Heap
	// layers has the segments of each.
	layers [][][]byte
}

var modelTables = []string{"a", "ab", "b"}

func (m *model) change(t *rapid.T) {
	short := rapid.SliceOfN(rapid.ByteRange(0, 2), 0, 2)
	table := rapid.SampledFrom(modelTables).Draw(t, "table")
	r := state.Record{Key: short.Draw(t, "key"), Sub: short.Draw(t, "sub"), Time: rapid.Int64().Draw(t, "time")}
	r.Value = bytes.Repeat(short.Draw(t, "value"), rapid.SampledFrom([]int{1, 1, 1, 1, 1, 1, 100, 100, 9000, 40000}).Draw(t, "repeats"))
	m.tasks[wire.Owner(state.Hash(r.Key), len(m.tasks))].heap.Add(table, r)
	key := modelKey{table, string(r.Key), string(r.Sub)}
	m.want[key] = fmt.Sprint(r.Time, string(r.Value))
	if len(r.Value) == 0 {
		delete(m.want, key)
	}
}

func (m *model) drop(t *rapid.T) {
	table, task := rapid.SampledFrom(modelTables).Draw(t, "table"), m.tasks[rapid.IntRange(0, len(m.tasks)-1).Draw(t, "task")]
	sub := rapid.SliceOfN(rapid.ByteRange(0, 2), 0, 2).Draw(t, "sub")
	task.heap.Add(table, state.Record{Sub: sub, Drops: task.groups})
	maps.DeleteFunc(m.want, func(k modelKey, _ string) bool {
		return k.table == table && task.groups.Has(state.Hash([]byte(k.key))) && strings.HasPrefix(k.sub, string(sub))
	})
}

// cut writes a layer whose segments end at random.
func cut(t *rapid.T, records Source) (segments [][]byte) {
	w := Writer{Put: func(data []byte) error {
		segments = append(segments, bytes.Clone(data))
		return nil
	}}
	every, n := rapid.IntRange(1, 12).Draw(t, "records in a segment"), 0
	must(0, records.Each(func(r *Record) error {
		n++
		if n%every == 0 {
			must(0, w.Flush())
		}
		return w.Add(r)
	}))
	must(0, w.Flush())
	return segments
}

func (task *modelTask) add(layer [][]byte) {
	if len(layer) > 0 {
		task.layers = append(task.layers, layer)
	}
}

func (task *modelTask) read(from int) Source {
	var layers []Source
	for _, l := range task.layers[from:] {
		layers = append(layers, read(l...))
	}
	return Merge(layers...).Filter(func(r *Record) bool { return from > 0 || len(r.Value) > 0 })
}

func (m *model) checkpoint(t *rapid.T) {
	for _, task := range m.tasks {
		runs := must(m.spool.Reduce(must(task.heap.Take())))
		task.add(cut(t, runs.Read()))
		runs.Release()
	}
}

func (m *model) compact(t *rapid.T) {
	for _, task := range m.tasks {
		from := rapid.IntRange(0, len(task.layers)).Draw(t, "from")
		merged := cut(t, task.read(from))
		task.layers = task.layers[:from]
		task.add(merged)
	}
}

func indexOf(segment []byte) (*Index, error) { return NewIndex(bytes.NewReader(segment)) }

func (m *model) rescale(t *rapid.T) {
	m.checkpoint(t)
	old, count := m.tasks, rapid.IntRange(1, 4).Draw(t, "tasks")
	m.tasks = nil
	for i := range count {
		task := &modelTask{groups: state.GroupsOf(i, count), heap: NewHeap(m.spool, "c", m.limit)}
		m.tasks = append(m.tasks, task)
		for _, from := range old {
			for _, layer := range from.layers {
				had := must(indexOf(layer[0])).Share
				share := Share{}.With("c", task.groups).Within(Share{}.With("c", from.groups)).Within(had)
				if had != nil {
					layer = layer[1:]
				}
				if len(share) > 0 {
					task.add(slices.Concat([][]byte{share.Segment("")}, layer))
				}
			}
		}
	}
}

// restore reads the state both through and, as some number of tasks would, by table and key group.
func (m *model) restore(t *rapid.T) {
	m.checkpoint(t)
	through, byTable := map[modelKey]string{}, map[modelKey]string{}
	collect := func(into map[modelKey]string, groups state.Groups, records Source) {
		must(0, records.Each(func(r *Record) error {
			key := modelKey{r.Table, string(r.Key), string(r.Sub)}
			if len(r.Value) == 0 {
				return nil
			} else if into[key] != "" || !groups.Has(state.Hash(r.Key)) {
				return fmt.Errorf("%q comes twice, or to the wrong task", key)
			}
			into[key] = fmt.Sprint(r.Time, string(r.Value))
			return nil
		}))
	}
	readers := rapid.IntRange(1, 3).Draw(t, "readers")
	for _, task := range m.tasks {
		collect(through, task.groups, task.read(0))
		indexes := make([][]*Index, len(task.layers))
		for i, layer := range task.layers {
			for _, segment := range layer {
				indexes[i] = append(indexes[i], must(indexOf(segment)))
			}
		}
		for reader := range readers {
			for _, table := range modelTables {
				var layers []Source
				groups := state.GroupsOf(reader, readers)
				for _, l := range indexes {
					layers = append(layers, must(ReadTable(len(l), func(i int) (*Index, error) { return l[i], nil }, "c", table, groups)))
				}
				collect(byTable, groups, Merge(layers...))
			}
		}
	}
	if !maps.Equal(through, m.want) || !maps.Equal(byTable, m.want) {
		t.Fatalf("read through, %.9q; by table, %.9q; want %.9q", through, byTable, m.want)
	}
}

func TestLayersMatchAPlainMap(t *testing.T) {
	spool := newSpool(t)
	rapid.Check(t, func(t *rapid.T) {
		m := &model{spool: spool, limit: rapid.SampledFrom([]int{1, 200, 1 << 20}).Draw(t, "limit"), want: map[modelKey]string{}}
		m.rescale(t)
		changes := func(t *rapid.T) {
			for range rapid.IntRange(1, 30).Draw(t, "changes") {
				m.change(t)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"change": m.change, "changes": changes, "drop": m.drop, "checkpoint": m.checkpoint, "compact": m.compact, "rescale": m.rescale, "restore": m.restore,
		})
		m.restore(t)
	})
	if len(spool.files) > 0 {
		t.Errorf("%d files are left open", len(spool.files))
	}
}

func TestManyChangesTakeFewRuns(t *testing.T) {
	const keys, rounds = 30_000, 4
	for _, limit := range []int{600, 200_000} {
		spool := newSpool(t)
		heap := NewHeap(spool, "c", limit)
		for i := range int64(keys * rounds) {
			heap.Add("t", state.Record{Key: wire.AppendInt(nil, i%keys), Value: []byte{1}, Time: i / keys})
			if len(heap.runs) > 3*fanIn || heap.batch.size() > limit {
				t.Fatalf("there are %d runs, and %d bytes in memory", len(heap.runs), heap.batch.size())
			}
		}
		runs := must(spool.Reduce(must(heap.Take())))
		got := must(contents(read(must(write(runs.Read()))...)))
		last := slices.Compact(slices.Collect(maps.Values(got)))
		if len(runs) > fanIn || len(got) != keys || !slices.Equal(last, []string{fmt.Sprint("\x01 ", rounds-1)}) {
			t.Errorf("%d runs have %d keys, with the values %.3q", len(runs), len(got), last)
		}
	}
}

func TestALargeLayerIsCutIntoSegments(t *testing.T) {
	heap := NewHeap(newSpool(t), "c", 1<<20)
	for i := range int64(200) {
		heap.Add("t", state.Record{Key: wire.AppendInt(nil, i), Value: make([]byte, 100<<10)})
	}
	segments := must(write(must(heap.Take()).Read()))
	if got := must(contents(read(segments...))); len(segments) != 3 || len(got) != 200 {
		t.Fatalf("%d records in %d segments", len(got), len(segments))
	}
}

func TestAHeapThatCannotSpillSaysSo(t *testing.T) {
	var told error
	heap := NewHeap(NewSpool(folder(func() (string, error) { return t.TempDir() + "/gone", nil }), 0, func(err error) { told = err }), "c", 1<<20)
	for i := range int64(30) {
		heap.Add("t", state.Record{Key: wire.AppendInt(nil, i), Value: make([]byte, 100<<10)})
	}
	if _, err := heap.Take(); !errors.Is(err, os.ErrNotExist) || !errors.Is(told, os.ErrNotExist) {
		t.Fatalf("got %v, and was told %v", err, told)
	}
}
