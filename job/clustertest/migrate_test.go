package clustertest_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/clustertest"
	"github.com/galestream/gale/topology"
)

// threeTimes emits three times, and then has nothing more for ever.
type threeTimes struct{ done bool }

func (s *threeTimes) Next(out topology.Output) error {
	for ms := 10; !s.done && ms < 300; ms += 100 {
		out.Emit(ms)
	}
	s.done = true
	return nil
}

func (s *threeTimes) Positions() map[string]string {
	if !s.done {
		return nil
	}
	return map[string]string{"all": "done"}
}

// quiet counts those times in windows, and adds them up in a state of the type V.
func quiet[V int8 | int64](job string, idle time.Duration, name string, options ...topology.StateOption) *topology.Builder {
	b := topology.New(job)
	b.Config.CheckpointInterval = topology.Duration(50 * time.Millisecond)
	b.Spout("times", func(t topology.Task) (topology.Spout, error) {
		_, done := t.Position("all")
		return &threeTimes{done}, nil
	}).Fields("ts").EventTime(topology.EventTime{Field: "ts", Idle: topology.Duration(idle)})
	b.UseBolt("windows", window.Bolt{Span: window.Tumbling(100 * time.Millisecond).By("ts")}).Global("times")
	b.Bolt("sum", func(task topology.Task) (topology.Bolt, error) {
		sum := topology.NewState[V](task, name, options...)
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			*sum.At(in) += V(in.Int("ts"))
			return nil
		}), nil
	}).Global("times").Stateful()
	return b
}

func TestASavepointKeepsEventTimeAndItsStateMustFitOrMigrate(t *testing.T) {
	c, ctx, path := clustertest.New(t, clustertest.Config{}), t.Context(), filepath.Join(t.TempDir(), "saved")
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const wraps = "holds 330, which does not fit int8"
	must(c.Submit(ctx, quiet[int64]("quiet", time.Hour, "sum")))
	must(c.Await(ctx, "quiet", func(t types.Topology) bool { return t.Component("sum").Executed == 3 }))
	if err := c.Update(ctx, "quiet", quiet[int8]("quiet", time.Hour, "sum")); err == nil || !strings.Contains(err.Error(), wraps) {
		t.Fatalf("got %v", err)
	}
	must(nil, c.Savepoint(ctx, "quiet", path))

	narrowed := quiet[int8]("narrowed", time.Hour, "sum")
	must(c.SubmitFrom(ctx, narrowed, path))
	if ended, _ := c.Await(ctx, "narrowed", types.Topology.Ended); ended.Status != types.Failed || !strings.Contains(ended.Reason, wraps) {
		t.Fatalf("it is %s: %s", ended.Status, ended.Reason)
	}

	doubled := quiet[int64]("doubled", time.Millisecond, "doubled", topology.MigrateFrom("sum", func(sum int64) (int64, error) { return 2 * sum, nil }))
	must(c.SubmitFrom(ctx, doubled, path))
	must(c.Await(ctx, "doubled", func(t types.Topology) bool { return t.Component("windows").Emitted == 2 }))
	if state, err := c.State(ctx, "doubled", "sum"); err != nil || len(state.Values) != 1 || state.Values["doubled"] != json.Number("660") {
		t.Fatalf("the state is %+v, with the error %v", state, err)
	}
}
