package join_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/components"
	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/join"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

// The checkpoint in testdata/released has this watermark, and every row came within a few seconds of this time.
const (
	releasedWatermark = 30_000
	releasedAt        = 1798916415_000
	// firstNew is the least id of the rows that come after it.
	firstNew = 1000
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// collector is a bolt that keeps what it is given, by its source.
type collector struct {
	mu   sync.Mutex
	rows map[string][][]any
}

func (*collector) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, nil
}

func (c *collector) OpenBolt(topology.Task) (topology.Bolt, error) { return c, nil }

func (c *collector) Execute(in topology.Tuple, _ topology.Output) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rows[in.Source()] = append(c.rows[in.Source()], in.Values())
	return nil
}

// replaceRows returns the rows of a file, and puts new ones in their place. Some are too late for their first windows.
func replaceRows(t *testing.T, path string, random *rand.Rand) (stored, added []row) {
	text, err := os.ReadFile(path)
	must(t, err)
	for line := range bytes.Lines(text) {
		var r struct {
			Key    string
			ID, TS int64
		}
		must(t, json.Unmarshal(line, &r))
		stored = append(stored, row{r.Key, r.ID, r.TS})
	}
	text = nil
	for i := range int64(30) {
		r := row{fmt.Sprint("k", i*random.Int64N(2)), firstNew + i, 28_000 + random.Int64N(15_000)}
		text = fmt.Appendf(text, `{"key":%q,"id":%d,"ts":%d}`+"\n", r.key, r.id, r.time)
		added = append(added, r)
	}
	must(t, os.WriteFile(path, text, 0o600))
	return stored, added
}

// resume runs the job in a folder from its state to its end, with so many tasks for each join.
func resume(t *testing.T, dir string, tasks int) (joins map[string]join.Bolt, results map[string][][]any) {
	text, err := os.ReadFile(filepath.Join(dir, "job.yaml"))
	must(t, err)
	// The watermark stays where it was until the end.
	changes := strings.NewReplacer("/tmp", dir, "follow: true", "follow: false", "lag: 2s", "lag: 1h", "parallelism: 2", fmt.Sprint("parallelism: ", tasks))
	file, err := specfile.Parse([]byte(changes.Replace(string(text))))
	must(t, err)
	c, catalog := &collector{rows: map[string][][]any{}}, components.Catalog()
	catalog.Bolts["collector"] = func() topology.BoltType { return c }
	out := topology.Component{ID: "out", Type: "collector", Parallelism: 1}
	joins = map[string]join.Bolt{}
	for _, component := range file.Spec.Bolts {
		var bolt join.Bolt
		must(t, json.Unmarshal(component.With, &bolt))
		joins[component.ID] = bolt
		out.Inputs = append(out.Inputs, topology.Input{From: component.ID})
	}
	file.Spec.Bolts = append(file.Spec.Bolts, out)
	top, err := catalog.Load(file.Spec)
	must(t, err)
	result, err := local.Run(t.Context(), top, local.Options{StateDir: filepath.Join(dir, "state"), Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	if len(result.Errors) > 0 {
		t.Errorf("got the errors %q", result.Errors)
	}
	return joins, c.rows
}

// remainingResults returns what a join has yet to emit, given when each row counts as having come.
func remainingResults(b join.Bolt, sides [2][]row, now int64, timeOf func(row) int64) (results [][]any) {
	size, slide := time.Duration(b.Size).Milliseconds(), time.Duration(b.Slide).Milliseconds()
	if slide == 0 {
		slide = size
	}
	windows := map[int64][2][]row{}
	for side, rows := range sides {
		for _, r := range rows {
			for start := timeOf(r) / slide * slide; start+size > max(now, timeOf(r)); start -= slide {
				both := windows[start]
				both[side] = append(both[side], r)
				windows[start] = both
			}
		}
	}
	for start, both := range windows {
		results = append(results, nestedLoop(b.Kind, start, start+size, both[0], both[1])...)
	}
	return slices.DeleteFunc(results, func(r []any) bool {
		rightID, paired := r[6].(int64)
		return paired && max(r[3].(int64), rightID) < firstNew
	})
}

func TestJoinsThatAReleaseStoredGoOn(t *testing.T) {
	for _, tasks := range []int{2, 1, 3} {
		t.Run(fmt.Sprint(tasks, " tasks"), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS("testdata/released")))
			random := rand.New(rand.NewPCG(uint64(tasks), 0))
			var stored, all [2][]row
			for side, name := range []string{"l.jsonl", "r.jsonl"} {
				old, added := replaceRows(t, filepath.Join(dir, name), random)
				stored[side], all[side] = old, slices.Concat(old, added)
			}
			joins, results := resume(t, dir, tasks)
			for id, bolt := range joins {
				got, sides, now, timeOf := results[id], all, int64(releasedWatermark), func(r row) int64 { return r.time }
				if bolt.Time == "" {
					now, timeOf = releasedAt, func(row) int64 { return releasedAt }
				}
				// Its stored windows are long over, and those of the new rows depend on the clock.
				if strings.HasSuffix(id, "brief") {
					got, sides = slices.DeleteFunc(got, func(r []any) bool { return r[3].(int64) >= firstNew }), stored
				}
				want := remainingResults(bolt, sides, now, timeOf)
				if len(want) == 0 && id != "inner-brief" {
					t.Errorf("%s has nothing left to emit", id)
				}
				bolttest.Same(t, id, got, want)
			}
		})
	}
}
