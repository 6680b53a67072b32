package clustertest_test

import (
	"errors"
	"net"
	"os"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/job/clustertest"
	"github.com/galestream/gale/topology"
)

// must is called as must(f())(t).
func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

const endless = `
name: endless
workers: 2
spouts: [{id: numbers, type: sequence, with: {rate: 500}}]
bolts: [{id: count, type: count, inputs: [{from: numbers, grouping: fields, fields: [n]}]}]
`

func flowing(t types.Topology) bool {
	return t.Status == types.Active && t.Component("numbers").Acked > 0
}

func TestASpecCanBeSteeredWhileItRuns(t *testing.T) {
	c, ctx := clustertest.New(t, clustertest.Config{}), t.Context()
	must(c.SubmitSpec(ctx, endless))(t)
	if w := must(c.Await(ctx, "endless", flowing))(t).Workers; len(w) != 2 || w[0].Node == w[1].Node {
		t.Errorf("the workers are %+v, want two on different nodes", w)
	}
	must(c.Client.Rebalance(ctx, "endless", types.Rebalance{Workers: new(3), Executors: map[string]int{"count": 4}}))(t)
	must(c.Await(ctx, "endless", func(t types.Topology) bool {
		return flowing(t) && len(t.Workers) == 3 && t.Component("count").Executors == 4
	}))(t)
	must(c.Client.Kill(ctx, "endless", nil))(t)
	_, err := c.AwaitFinished(ctx, "endless")
	wantError(t, err, "ended as killed")
}

func TestWhatAKilledWorkerHeldIsReplayed(t *testing.T) {
	const records = 200
	var opened atomic.Int32
	var stored sync.Map
	b := topology.New("crash")
	b.Workers, b.Config.MessageTimeout = 2, topology.Duration(time.Hour)
	b.UseSpout("numbers", sequence.Spout{Count: new(int64(records))})
	b.Bolt("store", func(topology.Task) (topology.Bolt, error) {
		doomed := opened.Add(1) == 1
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			if doomed {
				in.Hold()
			} else {
				stored.Store(in.Int("n"), true)
			}
			return nil
		}), nil
	}).Shuffle("numbers")

	c, ctx := clustertest.New(t, clustertest.Config{}), t.Context()
	must(c.Submit(ctx, b))(t)
	must(c.Await(ctx, "crash", func(t types.Topology) bool { return t.Component("store").Held > 0 }))(t)
	wantError(t, c.KillWorker(ctx, "crash", "stoer"), `"stoer"`)
	wantError(t, c.KillWorker(ctx, "crush", "store"), `"crush"`)
	if err := c.KillWorker(ctx, "crash", "store"); err != nil {
		t.Fatal(err)
	}
	must(c.AwaitFinished(ctx, "crash"))(t)
	for n := range int64(records) {
		if _, ok := stored.Load(n); !ok {
			t.Fatalf("record %d was lost", n)
		}
	}
}

func TestAwaitGivesTheReasonOfAFailure(t *testing.T) {
	b := topology.New("broken")
	b.Spout("source", func(topology.Task) (topology.Spout, error) {
		return nil, topology.Fatal(errors.New("no such queue"))
	}).Fields("n")
	c := clustertest.New(t, clustertest.Config{Nodes: 1})
	must(c.Submit(t.Context(), b))(t)
	_, err := c.AwaitFinished(t.Context(), "broken")
	wantError(t, err, "no such queue")
}

func TestCloseLeavesNothingBehind(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	c := clustertest.New(t, clustertest.Config{})
	must(c.SubmitSpec(t.Context(), endless))(t)
	must(c.Await(t.Context(), "endless", flowing))(t)
	if err := c.Close(); err != nil {
		t.Fatal(err)
	}
	if left := must(os.ReadDir(temp))(t); len(left) > 0 {
		t.Errorf("files are left: %v", left)
	}
	for _, url := range c.URLs {
		must(net.Listen("tcp", strings.TrimPrefix(url, "http://")))(t).Close()
	}
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		left := clusterGoroutines(t)
		if len(left) == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("goroutines are left:\n%s", strings.Join(left, "\n\n"))
		}
	}
}

func clusterGoroutines(t *testing.T) (stacks []string) {
	var dump strings.Builder
	if err := pprof.Lookup("goroutine").WriteTo(&dump, 2); err != nil {
		t.Fatal(err)
	}
	for stack := range strings.SplitSeq(dump.String(), "\n\n") {
		ours := strings.Contains(stack, "galestream") || strings.Contains(stack, "hashicorp") || strings.Contains(stack, "net/http")
		if ours && !strings.Contains(stack, "testing.") {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}
