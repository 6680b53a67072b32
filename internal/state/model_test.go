package state

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state/statetest"
	"github.com/galestream/gale/internal/wire"
)

var seeds = flag.Uint("seeds", 240, "how many runs to compare with the model")

const (
	modelTTL                = 40
	windowSize, windowSlide = 30, 10
)

func slidingWindows(pane, after int64) (start, end int64, ok bool) {
	end = max(pane, after-(after%windowSlide+windowSlide)%windowSlide) + windowSlide
	return end - windowSize, end, end-windowSize <= pane
}

// keyModel is all that a key has, in plain values.
type keyModel struct {
	Count, Recent, Expires int64
	Changed                bool
	Slice                  []int64
	Numbered               map[int64]string
	Named                  map[string]int64
	List                   []string
	Timers                 map[int64]bool
	// Windows has what each open window has had, by its end.
	Windows map[int64]windowModel
}

type windowModel struct{ Sum, Rows, Entries int64 }

func cloneMap[K comparable, V any](m map[K]V) map[K]V { return maps.Collect(maps.All(m)) }

func (m keyModel) clone() keyModel {
	m.Slice, m.List = slices.Clone(m.Slice), slices.Clone(m.List)
	m.Numbered, m.Named, m.Timers, m.Windows = cloneMap(m.Numbered), cloneMap(m.Named), cloneMap(m.Timers), cloneMap(m.Windows)
	return m
}

// modelTask is a store with a table of each kind.
type modelTask struct {
	*Store
	counts, recent, named *Cells[int64]
	slices                *Cells[[]int64]
	numbered              *Cells[string]
	lists                 Lists
	timers                *Timers
	sums, entries         *Panes[int64]
	rows                  *Panes[struct{}]
}

type recordID struct{ table, key, sub string }

// world runs some tasks beside a model of them.
type world struct {
	*testing.T
	*rand.Rand
	keys   []string
	model  map[string]keyModel
	tasks  []*modelTask
	budget *Budget
	disks  []*statetest.Disk
	now    int64

	// records is the last checkpoint, with the changes since that have left the stores. saved is as of the checkpoint.
	records map[recordID]Record
	saved   struct {
		records map[recordID]Record
		model   map[string]keyModel
		now     int64
	}
	// fired has what the call in progress has taken from the model. fails says that the call is to fail.
	fired []func()
	fails bool
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (w *world) record(table string, r Record) {
	id := recordID{table, string(r.Key), string(r.Sub)}
	switch {
	case !r.Drops.Empty():
		maps.DeleteFunc(w.records, func(old recordID, _ Record) bool {
			return old.table == table && strings.HasPrefix(old.sub, id.sub) && r.Drops.Has(Hash([]byte(old.key)))
		})
	case len(r.Value) == 0:
		delete(w.records, id)
	default:
		w.records[id] = Record{Key: []byte(id.key), Sub: []byte(id.sub), Value: slices.Clone(r.Value), Time: r.Time}
	}
}

// restore starts any number of tasks from the last checkpoint, with any budget.
func (w *world) restore() {
	for _, task := range w.tasks {
		task.Close()
	}
	if w.budget != nil && w.budget.Used() != 0 {
		w.Fatalf("closed stores still take %d bytes", w.budget.Used())
	}
	w.records, w.model, w.now, w.tasks = maps.Clone(w.saved.records), maps.Clone(w.saved.model), w.saved.now, nil
	for key, m := range w.model {
		m.Changed = false
		w.model[key] = m
	}
	w.budget = NewBudget([]int64{1, 8 << 10, 32 << 10, 1 << 30}[w.IntN(4)], func() (Disk, error) {
		w.disks = append(w.disks, new(statetest.Disk))
		return w.disks[len(w.disks)-1], nil
	})
	ids := slices.SortedFunc(maps.Keys(w.records), func(a, b recordID) int { return cmp.Compare(a.key+a.sub, b.key+b.sub) })
	for index, count := 0, 1+w.IntN(3); index < count; index++ {
		w.tasks = append(w.tasks, w.open(NewStore(&host.Stream{}, index, count, func(table string) iter.Seq[Record] {
			return func(yield func(Record) bool) {
				for _, id := range ids {
					if id.table == table && wire.Owner(Hash([]byte(id.key)), count) == index && !yield(w.saved.records[id]) {
						return
					}
				}
			}
		})))
	}
}

// watermark is Never until time has first passed, as it is in a new task.
func (w *world) watermark() int64 {
	if w.now == 0 {
		return Never
	}
	return w.now
}

func (w *world) open(s *Store) *modelTask {
	s.Now, s.Watermark, s.Budget, s.Journal = w.now, w.watermark(), w.budget, w.record
	t := &modelTask{Store: s}
	t.counts = must(NewCells[int64](s, "counts", Options{TrackChanges: true}))
	t.recent = must(NewCells[int64](s, "recent", Options{TTL: modelTTL}))
	t.slices = must(NewCells[[]int64](s, "slices", Options{}))
	t.numbered = must(NewCells[string](s, "numbered", Options{Subs: true, Entries: wire.Int}))
	t.named = must(NewCells[int64](s, "named", Options{Subs: true, Entries: wire.String}))
	t.lists = ListsIn(must(NewCells[struct{}](s, "lists", must(ListOptions[string]()))))
	t.timers = must(NewTimers(s, "timers", true, func(_ host.Tuple, at int64, _ host.Output) error {
		key := string(t.timers.key.Values[0])
		for other, m := range w.model {
			for earlier := range m.Timers {
				if earlier < at && s.Owns([]byte(other)) {
					w.Fatalf("the timer at %d fired before that at %d", at, earlier)
				}
			}
		}
		if !w.model[key].Timers[at] || at > w.now {
			w.Fatalf("a timer of %q fired for %d at %d", key, at, w.now)
		}
		return w.fire(key, func(m *keyModel) { delete(m.Timers, at) })
	}))
	var schedule *Schedule
	schedule = must(NewSchedule(s, "windows", true, slidingWindows, func(_ host.Tuple, start, end int64, _ host.Output) error {
		key := schedule.key.Values[0]
		var got windowModel
		for _, n := range t.sums.Closing {
			got.Sum += n
		}
		for pane := start; pane < end; pane += windowSlide {
			ListsIn(t.rows.Pane(pane)).Each(key, func([]byte) bool { got.Rows++; return true })
			if cells := t.entries.Pane(pane); cells != nil {
				for _, n := range cells.Scan(key, nil, false) {
					got.Entries += n
				}
			}
		}
		if want, open := w.model[string(key)].Windows[end]; !open || got != want || end > w.now {
			w.Fatalf("the window of %q that ends at %d closed at %d with %v, want %v, %v", key, end, w.now, got, want, open)
		}
		return w.fire(string(key), func(m *keyModel) { delete(m.Windows, end) })
	}))
	schedule.stepCells = 1 + w.IntN(100)
	t.sums = must(NewPanes[int64](schedule, "sums", Options{}))
	t.entries = must(NewPanes[int64](schedule, "entries", Options{Subs: true, Entries: wire.Int}))
	t.rows = must(NewPanes[struct{}](schedule, "rows", must(ListOptions[string]())))
	s.Seal()
	s.Keep()
	return t
}

func (w *world) fire(key string, change func(*keyModel)) error {
	if w.fails {
		return errors.New("no")
	}
	w.fired = append(w.fired, func() {
		m := w.model[key].clone()
		change(&m)
		w.model[key] = m
	})
	return nil
}

// fireSome makes up to so many calls in each task. Some fail, and some succeed and are undone.
func (w *world) fireSome(calls int) {
	for _, t := range w.tasks {
		for n := 0; n < calls && t.Due() != nil; n++ {
			w.fired, w.fails = nil, w.IntN(10) == 0
			if t.Due().Fire(host.Output{}, func() bool { return false }) != nil || w.IntN(10) == 0 {
				t.Undo()
				continue
			}
			t.Keep()
			for _, change := range w.fired {
				change()
			}
		}
	}
}

func (w *world) pass() {
	w.now += w.Int64N(15)
	for _, t := range w.tasks {
		t.Now, t.Watermark = w.now, w.watermark()
		t.Tidy()
	}
	for w.IntN(3) == 0 {
		w.fireSome(w.IntN(4))
		w.checkpoint()
	}
	w.fireAll()
}

func (w *world) fireAll() {
	w.fireSome(1 << 20)
	for key, m := range w.model {
		for _, at := range slices.Concat(slices.Collect(maps.Keys(m.Timers)), slices.Collect(maps.Keys(m.Windows))) {
			if at <= w.watermark() {
				w.Fatalf("%q has %v and %v, which did not all fire by %d", key, m.Timers, m.Windows, w.now)
			}
		}
	}
}

func (w *world) checkpoint() {
	if w.IntN(8) == 0 {
		clear(w.records)
		for _, t := range w.tasks {
			t.MarkAllChanged()
		}
	}
	var used Usage
	for _, t := range w.tasks {
		if err := t.Changes(w.record); err != nil {
			w.Fatal(err)
		}
		u := t.Usage()
		used.Records, used.Bytes, used.Memory = used.Records+u.Records, used.Bytes+u.Bytes, used.Memory+u.Memory
	}
	want := Usage{Memory: w.budget.Used()}
	for id, r := range w.records {
		if id.table == "sums" || id.table == "entries" || id.table == "rows" {
			_, r.Sub = wire.Cut(r.Sub)
		}
		if !Reserved(id.table) {
			want.Records, want.Bytes = want.Records+1, want.Bytes+int64(sizeOf(r))
		}
	}
	if used != want {
		w.Fatalf("the stores say that they have %+v, and the checkpoint has %+v", used, want)
	}
	w.saved.records, w.saved.model, w.saved.now = maps.Clone(w.records), maps.Clone(w.model), w.now
	if w.IntN(3) == 0 {
		w.restore()
	}
}

func (w *world) owner(key string) *modelTask {
	return w.tasks[wire.Owner(Hash([]byte(key)), len(w.tasks))]
}

// call makes one call, which changes a few keys of a task, and may fail.
func (w *world) call() {
	t, changed := w.tasks[w.IntN(len(w.tasks))], map[string]keyModel{}
	for range 1 + w.IntN(3) {
		key := w.keys[w.IntN(1+w.IntN(len(w.keys)))]
		if w.owner(key) != t {
			continue
		}
		m, ok := changed[key]
		if !ok {
			m = w.model[key].clone()
		}
		for range 1 + w.IntN(4) {
			w.change(t, []byte(key), &m)
		}
		changed[key] = m
	}
	if w.IntN(20) == 0 {
		w.takeChanged(t, changed)
	}
	if w.IntN(4) == 0 {
		t.Undo()
		return
	}
	t.Keep()
	maps.Copy(w.model, changed)
}

func (w *world) takeChanged(t *modelTask, changed map[string]keyModel) {
	current := cloneMap(w.model)
	maps.Copy(current, changed)
	left, seen := 1+w.IntN(2*len(w.keys)), map[string]bool{}
	for e := range t.counts.Changed() {
		m := current[string(e.Key)].clone()
		if seen[string(e.Key)] || e.Value != m.Count {
			w.Fatalf("Changed yields %q with %d, want %+v, once", e.Key, e.Value, m)
		}
		m.Changed, seen[string(e.Key)] = false, true
		current[string(e.Key)], changed[string(e.Key)] = m, m
		left--
		if left == 0 {
			return
		}
	}
	for key, m := range current {
		if m.Changed && w.owner(key) == t {
			w.Fatalf("Changed leaves out %q", key)
		}
	}
}

func (w *world) change(t *modelTask, key []byte, m *keyModel) {
	n := w.Int64N(40) - 10
	text := strings.Repeat("x", w.IntN(3)*w.IntN(70)) + fmt.Sprint(n)
	number, name, at := wire.AppendInt(nil, n*20), wire.AppendString(nil, text[:w.IntN(len(text))]), w.now+11+n
	switch w.IntN(17) {
	case 0, 1:
		t.counts.At(key, nil).Value++
		m.Count, m.Changed = m.Count+1, true
	case 2:
		t.counts.Delete(key, nil)
		t.slices.Delete(key, nil)
		m.Count, m.Changed, m.Slice = 0, false, nil
	case 3:
		t.recent.At(key, nil).Value++
		if m.Expires <= w.now {
			m.Recent = 0
		}
		m.Recent, m.Expires = m.Recent+1, w.now+modelTTL
	case 4:
		c := t.slices.At(key, nil)
		c.Value, m.Slice = append(c.Value, n), append(m.Slice, n)
	case 5:
		if slice, ok := t.slices.Get(key, nil); ok && n%2 == 0 {
			slice[0]++
			m.Slice[0]++
		}
	case 6, 7:
		t.numbered.At(key, number).Value, m.Numbered[n*20] = text, text
		t.named.At(key, name).Value++
		m.Named[wire.ToAny(name).(string)]++
	case 8:
		t.numbered.Delete(key, number)
		delete(m.Numbered, n*20)
	case 9:
		w.changeInScan(t, key, m, n*20)
	case 10, 11:
		m.List = append(m.List, text)
		if got := t.lists.Append(key, wire.AppendString(nil, text)); got != len(m.List) {
			w.Fatalf("the list has %d items, want %d", got, len(m.List))
		}
	case 12:
		if n < -5 {
			t.lists.Clear(key)
			t.named.Clear(key)
			m.List, m.Named = nil, map[string]int64{}
		}
	case 13:
		t.timers.Set(key, at)
		m.Timers[at] = true
	case 14:
		t.timers.Cancel(key, at)
		delete(m.Timers, at)
	default:
		w.addToPane(t, key, m, at-windowSize, text)
	}
}

// changeInScan scans from an entry, and meanwhile deletes and adds others.
func (w *world) changeInScan(t *modelTask, key []byte, m *keyModel, from int64) {
	backward := w.IntN(2) == 0
	want := slices.DeleteFunc(slices.Sorted(maps.Keys(m.Numbered)), func(n int64) bool { return n >= from == backward })
	if backward {
		slices.Reverse(want)
	}
	for sub, text := range t.numbered.Scan(key, wire.AppendInt(nil, from), backward) {
		if len(want) == 0 || intOf(sub) != want[0] || text != m.Numbered[want[0]] {
			w.Fatalf("the scan of %v from %d gives %d, %q, want %v", m.Numbered, from, intOf(sub), text, want)
		}
		want = want[1:]
		if other := w.Int64N(40)*20 - 200; w.IntN(4) == 0 {
			t.numbered.Delete(key, wire.AppendInt(nil, other))
			delete(m.Numbered, other)
			want = slices.DeleteFunc(want, func(n int64) bool { return n == other })
		} else if w.IntN(2) == 0 {
			t.numbered.At(key, wire.AppendInt(nil, other+1+int64(len(want)%3))).Value += "+"
			m.Numbered[other+1+int64(len(want)%3)] += "+"
		}
	}
	if len(want) > 0 {
		w.Fatalf("the scan leaves out %v", want)
	}
}

func (w *world) addToPane(t *modelTask, key []byte, m *keyModel, at int64, text string) {
	pane := at - (at%windowSlide+windowSlide)%windowSlide
	if _, _, open := slidingWindows(pane, w.watermark()); !open {
		return
	}
	var added windowModel
	switch w.IntN(3) {
	case 0:
		t.sums.Open(pane).At(key, nil).Value++
		added.Sum++
	case 1:
		ListsIn(t.rows.Open(pane)).Append(key, wire.AppendString(nil, text))
		added.Rows++
	default:
		t.entries.Open(pane).At(key, wire.AppendInt(nil, w.Int64N(3))).Value++
		added.Entries++
	}
	for _, end, open := slidingWindows(pane, w.watermark()); open; _, end, open = slidingWindows(pane, end) {
		was := m.Windows[end]
		m.Windows[end] = windowModel{was.Sum + added.Sum, was.Rows + added.Rows, was.Entries + added.Entries}
	}
}

// compare reads back all that can be read.
func (w *world) compare() {
	counts := map[string]int64{}
	for _, t := range w.tasks {
		for e := range t.counts.All() {
			counts[string(e.Key)] += e.Value
			t.counts.Peek([]byte(w.keys[w.IntN(len(w.keys))]), nil)
		}
	}
	for _, name := range w.keys {
		t, key, want := w.owner(name), []byte(name), w.model[name].clone()
		if want.Expires <= w.now {
			want.Recent = 0
		}
		got := want
		got.Count, got.List, got.Numbered, got.Named = counts[name], nil, map[int64]string{}, map[string]int64{}
		got.Recent, _ = t.recent.Get(key, nil)
		got.Slice, _ = t.slices.Get(key, nil)
		t.lists.Each(key, func(item []byte) bool { got.List = append(got.List, wire.ToAny(item).(string)); return true })
		for sub, text := range t.numbered.Scan(key, nil, false) {
			got.Numbered[intOf(sub)] = text
		}
		var names []string
		for sub, n := range t.named.Scan(key, nil, false) {
			names = append(names, wire.ToAny(sub).(string))
			got.Named[names[len(names)-1]] += n
		}
		if !reflect.DeepEqual(got, want) || !slices.IsSorted(names) || t.Written() {
			w.Fatalf("%q has\n%+v, want\n%+v", key, got, want)
		}
		t.Keep()
	}
}

func TestAStoreFollowsAPlainMap(t *testing.T) {
	reads := 0
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &world{T: t, Rand: rand.New(rand.NewPCG(seed, 0))}
			w.saved.records, w.saved.model, w.saved.now = map[recordID]Record{}, map[string]keyModel{}, 0
			for n := range []int{3, 30, 120}[seed%3] {
				w.keys = append(w.keys, string(wire.AppendString(nil, strings.Repeat("k", n%4*7)+fmt.Sprint(n))))
			}
			w.restore()
			// Most runs are short, since much that can go wrong does so at the start or at the end.
			steps := 100
			if seed%10 == 0 {
				steps = 2000
			}
			for range steps {
				switch n := w.IntN(300); {
				case n < 6:
					w.pass()
				case n < 9:
					w.checkpoint()
				case n < 11:
					w.compare()
				case n < 12:
					w.restore()
					w.fireAll()
				default:
					w.call()
				}
			}
			w.compare()
			w.finish()
			for _, d := range w.disks {
				reads += d.Reads
			}
		})
	}
	if reads == 0 {
		t.Fatal("nothing was read from a disk")
	}
}

// finish ends the input, after which no timer, pane or expired value may be left.
func (w *world) finish() {
	w.now += 1000
	for _, t := range w.tasks {
		t.Now, t.Watermark = w.now, Forever
		t.Expedite(true)
		t.Tidy()
	}
	w.fireAll()
	for _, t := range w.tasks {
		if err := t.Changes(w.record); err != nil {
			w.Fatal(err)
		}
	}
	for id := range w.records {
		if !slices.Contains([]string{"counts", "slices", "numbered", "named", "lists"}, id.table) {
			w.Fatalf("%q is left", id)
		}
	}
}
