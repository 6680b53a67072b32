package clustertest_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/job/clustertest"
	"github.com/galestream/gale/topology"
)

func summing(count int64, rate float64) *topology.Builder {
	b := topology.New("sum")
	b.UseSpout("numbers", sequence.Spout{Count: &count, Rate: rate})
	b.Bolt("sum", func(task topology.Task) (topology.Bolt, error) {
		sum := topology.NewState[int64](task, "sum")
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			*sum.At(in) += in.Int("n")
			return nil
		}), nil
	}).Global("numbers").Stateful()
	return b
}

func TestStateOutlivesAnUpdateAndASavepoint(t *testing.T) {
	c, ctx, path := clustertest.New(t, clustertest.Config{}), t.Context(), filepath.Join(t.TempDir(), "saved")
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	wantSum := func(want json.Number) {
		t.Helper()
		must(c.AwaitFinished(ctx, "sum"))
		if state, err := c.State(ctx, "sum", "sum"); err != nil || state.Values["sum"] != want {
			t.Fatalf("the state is %+v (error %v), not %s", state, err, want)
		}
	}
	must(c.Submit(ctx, summing(1001, 10)))
	must(c.Await(ctx, "sum", func(t types.Topology) bool { return t.Component("sum").Executed > 2 }))
	must(nil, c.Update(ctx, "sum", summing(1001, 0)))
	wantSum("500500")
	must(nil, c.Savepoint(ctx, "sum", path))
	must(c.SubmitFrom(ctx, summing(2001, 0), path, "sum"))
	wantSum("1500500")
}
