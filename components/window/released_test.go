package window_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/components"
	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

// collector is a bolt that spells what it is given, but for the fields that only place a result in time.
type collector struct {
	mu   sync.Mutex
	rows []string
}

func (*collector) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, nil
}

func (c *collector) OpenBolt(topology.Task) (topology.Bolt, error) { return c, nil }

func (c *collector) Execute(in topology.Tuple, _ topology.Output) error {
	row := in.Source()
	for _, field := range in.Fields() {
		if !slices.Contains([]string{"rate", "start", "end", "left_ts", "right_ts"}, field) {
			row += fmt.Sprintf(" %s=%s", field, spell(in.Field(field).Exact()))
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rows = append(c.rows, row)
	return nil
}

// The release read the fractions in testdata/released as floats. The rest of the input arrives as decimals.
func TestWindowsAndJoinsThatAReleaseStoredGoOn(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/released")))
	must(t, os.WriteFile(filepath.Join(dir, "sales.jsonl"), []byte(`
{"rate":5.50,"price":1.50,"text":"100.00","n":5,"ts":"2025-03-01T10:00:05+01:00"}
{"rate":5.5,"price":0.10,"text":"25.00","n":6,"ts":"2025-03-01T10:00:06+01:00"}
{"rate":20.0,"price":0.01,"text":"apple","n":7,"ts":"2025-03-01T10:00:00+01:00"}
`), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "taxes.jsonl"), []byte(`{"rate":5.50,"name":"low","ts":"2025-03-01T09:00:07Z"}`), 0o600))
	want := []string{
		`taxed price=0.01d text="apple" n=7 name="full"`,
		`taxed price=0.10d text="25.00" n=6 name="low"`,
		`taxed price=0.25f text="9.50" n=1 name="low"`,
		`taxed price=1.50d text="100.00" n=5 name="low"`,
		`taxed price=1.5f text="7.00" n=3 name="low"`,
		`taxed price=1.5f text="8.00" n=2 name="low"`,
		`totals sum_price=20f mean_price=10f min_price=0.01d max_price=19.99f sum_n=11 max_text="pear" min_at=10:00+01` +
			` top_price=[{count:1 price:0.01d} {count:1 price:19.99f}] dearest=[{n:4 price:19.99f} {n:7 price:0.01d}]`,
		`totals sum_price=4.85f mean_price=0.97f min_price=0.10d max_price=1.50d sum_n=17 max_text=100.00d min_at=09:00Z` +
			` top_price=[{count:3 price:1.50d} {count:1 price:0.10d}] dearest=[{n:2 price:1.5f} {n:3 price:1.5f}]`,
	}
	wantResumed(t, dir, want, "totals", "taxed")
}

func TestCountWindowsThatAReleaseStoredFillOrGoIdle(t *testing.T) {
	for idle, want := range map[string][]string{
		"":           {`totals user="a" count=3`, `totals user="b" count=3`},
		", idle: 7d": {`totals user="a" count=3`, `totals user="b" count=1`, `totals user="b" count=2`},
	} {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS("testdata/counted")))
		job, err := os.ReadFile(filepath.Join(dir, "job.yaml"))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, "job.yaml"), []byte(strings.Replace(string(job), "tuples: 3", "tuples: 3"+idle, 1)), 0o600))
		must(t, os.WriteFile(filepath.Join(dir, "visits.jsonl"), []byte(`
{"user":"a","ts":"2025-03-01T09:00:04Z"}
{"user":"b","ts":"2025-04-01T09:00:00Z"}
`), 0o600))
		wantResumed(t, dir, want, "totals")
	}
}

// ids is the Fold of testdata/open, whose accumulator has since become a struct.
type ids struct{ window.Span }

func (b ids) fold() topology.BoltType {
	type list struct{ IDs []int64 }
	return window.Fold[list]{
		Span: b.Span, Fields: []string{"ids"},
		Add:        func(l *list, in topology.Tuple) error { l.IDs = append(l.IDs, in.Int("id")); return nil },
		Merge:      func(l *list, later list) { l.IDs = append(l.IDs, later.IDs...) },
		Result:     func(l list) []any { return []any{slices.Sorted(slices.Values(l.IDs))} },
		Migrations: []window.Migration[list]{window.MigrateFrom(func(old []int64) (list, error) { return list{old}, nil })},
	}
}

func (b ids) Declare(inputs []topology.Source) (topology.Declaration, error) {
	return b.fold().Declare(inputs)
}

func (b ids) OpenBolt(task topology.Task) (topology.Bolt, error) { return b.fold().OpenBolt(task) }

func TestEveryKindOfWindowGoesOnAsTheReleaseWould(t *testing.T) {
	for _, tasks := range []int{1, 2, 5} {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS("testdata/open")))
		spec := specIn(t, dir)
		out := topology.Component{ID: "out", Type: "file", Parallelism: 1, With: fmt.Appendf(nil, `{"dir": %q}`, filepath.Join(dir, "out"))}
		for i := range spec.Bolts {
			spec.Bolts[i].Parallelism, spec.Bolts[i].Tasks = tasks, tasks
			out.Inputs = append(out.Inputs, topology.Input{From: spec.Bolts[i].ID})
		}
		spec.Bolts = append(spec.Bolts, out)
		catalog := components.Catalog()
		catalog.Bolts["ids"] = func() topology.BoltType { return new(ids) }
		resume(t, dir, catalog, spec)
		bolttest.Same(t, fmt.Sprint(tasks, " tasks"), linesOf(t, filepath.Join(dir, "out", "*.jsonl")), linesOf(t, filepath.Join(dir, "want.jsonl")))
	}
}

func linesOf(t *testing.T, pattern string) (lines [][]any) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	must(t, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		for line := range strings.Lines(string(text)) {
			lines = append(lines, []any{line})
		}
	}
	return lines
}

// wantResumed runs the job in a folder from its state to its end, and checks what some of its bolts emit.
func wantResumed(t *testing.T, dir string, want []string, bolts ...string) {
	t.Helper()
	results, catalog, spec := new(collector), components.Catalog(), specIn(t, dir)
	catalog.Bolts["collector"] = func() topology.BoltType { return results }
	out := topology.Component{ID: "out", Type: "collector", Parallelism: 1}
	for _, bolt := range bolts {
		out.Inputs = append(out.Inputs, topology.Input{From: bolt})
	}
	spec.Bolts = append(spec.Bolts, out)
	resume(t, dir, catalog, spec)
	slices.Sort(results.rows)
	if !slices.Equal(results.rows, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(results.rows, "\n"), strings.Join(want, "\n"))
	}
}

// specIn returns the job in a folder, with input that ends.
func specIn(t *testing.T, dir string) *topology.Spec {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, "job.yaml"))
	must(t, err)
	file, err := specfile.Parse([]byte(strings.NewReplacer("/tmp", dir, "follow: true", "follow: false").Replace(string(text))))
	must(t, err)
	return file.Spec
}

func resume(t *testing.T, dir string, catalog specfile.Catalog, spec *topology.Spec) {
	t.Helper()
	top, err := catalog.Load(spec)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	result, err := local.Run(ctx, top, local.Options{StateDir: filepath.Join(dir, "state")})
	must(t, err)
	if len(result.Errors) > 0 {
		t.Errorf("it had the errors %q", result.Errors)
	}
}
