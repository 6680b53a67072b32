package shell_test

import (
	"context"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/components/shell"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// waitLimit bounds every wait. It is far longer than anything should take.
const waitLimit = time.Minute

func ours(component string) []string { return []string{"python3", "components.py", component} }

var (
	findPystorm = sync.OnceValue(exec.Command("python3", "-c", "import pystorm").Run)
	findNode    = sync.OnceValue(exec.Command("node", "--version").Run)
)

func need(t *testing.T, name string, find func() error) {
	t.Helper()
	if err := find(); err != nil && os.Getenv("CI") != "" {
		t.Fatalf("%s is missing: %v", name, err)
	} else if err != nil {
		t.Skipf("%s is missing: %v", name, err)
	}
}

func pystorm(t *testing.T, component string) []string {
	need(t, "pystorm", findPystorm)
	return []string{"python3", "pystorm_components.py", component}
}

func seconds(s float64) topology.Duration { return topology.Duration(s * float64(time.Second)) }

// rig is a topology that runs in the test's process, with its children in testdata.
type rig struct {
	*topology.Builder
	t     *testing.T
	env   map[string]string
	drain chan struct{}

	mu  sync.Mutex
	log strings.Builder
	got []any
}

func newRig(t *testing.T) *rig {
	r := &rig{Builder: topology.New("rig"), t: t, env: map[string]string{"SCRATCH": t.TempDir()}, drain: make(chan struct{})}
	r.Resources = "testdata"
	return r
}

func (r *rig) Write(text []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(text)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

// collect is a bolt that keeps the first value of each tuple.
func (r *rig) collect(in topology.Tuple, _ topology.Output) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.got = append(r.got, in.At(0).Any())
	return nil
}

func (r *rig) collected() []any {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.got)
}

// through has a shell bolt read from the spout "source", and collects what it emits.
func (r *rig) through(bolt shell.Bolt) *rig {
	bolt.Fields, bolt.Env = []string{"n"}, r.env
	r.UseBolt("child", bolt).Shuffle("source")
	r.BoltFunc("sink", r.collect).Shuffle("child")
	return r
}

func (r *rig) numbers(count int64) *rig {
	r.UseSpout("source", sequence.Spout{Count: &count})
	return r
}

func (r *rig) values(values ...any) *rig {
	r.Spout("source", emitting(values)).Fields("n")
	return r
}

func emitting(values []any) func(topology.Task) (topology.Spout, error) {
	return func(topology.Task) (topology.Spout, error) {
		return topology.SpoutFunc(func(out topology.Output) error {
			for _, v := range values {
				out.Emit(v)
			}
			return topology.ErrEnd
		}), nil
	}
}

func (r *rig) spout(spout shell.Spout) *rig {
	spout.Fields, spout.Env = []string{"n"}, r.env
	r.UseSpout("source", spout)
	return r
}

// start runs the topology, and returns a function that waits for its end.
func (r *rig) start() (wait func() local.Result) {
	r.t.Helper()
	top, err := r.Build()
	if err != nil {
		r.t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), waitLimit)
	var result local.Result
	var running sync.WaitGroup
	running.Go(func() {
		defer cancel()
		result, err = local.Run(ctx, top, local.Options{Log: slog.New(slog.NewTextHandler(r, nil)), Drain: r.drain})
	})
	r.t.Cleanup(func() {
		running.Wait()
		if r.t.Failed() {
			r.t.Logf("%.6000s", r.logged())
		}
	})
	return func() local.Result {
		r.t.Helper()
		running.Wait()
		if err != nil {
			r.t.Fatal(err)
		}
		return result
	}
}

func (r *rig) run() local.Result {
	r.t.Helper()
	return r.start()()
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(waitLimit); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (r *rig) awaitLog(text string) {
	r.t.Helper()
	r.await("the log to say "+text, func() bool { return strings.Contains(r.logged(), text) })
}

// wantNumbers checks that the sink got each number below count, at least once, but for some.
func (r *rig) wantNumbers(count int64, except ...int64) {
	r.t.Helper()
	seen := map[any]bool{}
	for _, v := range r.collected() {
		seen[v] = true
	}
	for n := range count {
		if seen[n] == slices.Contains(except, n) {
			r.t.Fatalf("the sink got %d: %v", n, seen[n])
		}
	}
}

func (r *rig) sum() (sum int64) {
	for _, v := range r.collected() {
		sum += v.(int64)
	}
	return sum
}

func wantClean(t *testing.T, result local.Result) {
	t.Helper()
	if len(result.Errors) > 0 || result.Counts["source"].Failed > 0 {
		t.Errorf("%d records failed, and the errors are %q", result.Counts["source"].Failed, result.Errors)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.4000s", part, text)
		}
	}
}
