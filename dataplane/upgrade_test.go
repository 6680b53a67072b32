package dataplane_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

func TestValuesKeepToTheFirstFormatUntilTheUpgradeIsComplete(t *testing.T) {
	price, noon := value.NewDecimal(150, 2), time.Date(2026, 7, 1, 12, 0, 0, 0, value.FixedZone(7200))
	var seen sync.Map
	b := topology.New("upgrade")
	b.Workers, b.Config.MaxPending = 2, 10
	b.Spout("spout", func(topology.Task) (topology.Spout, error) {
		return topology.SpoutFunc(func(out topology.Output) error {
			out.Emit(price, noon)
			return nil
		}), nil
	}).Fields("price", "at")
	b.BoltFunc("bolt", func(_ topology.Tuple, out topology.Output) error {
		out.Row().Decimal(price).Time(noon).Emit()
		return nil
	}).Shuffle("spout").Fields("price", "at")
	b.BoltFunc("sink", func(in topology.Tuple, _ topology.Output) error {
		seen.Store(fmt.Sprint(in.Source(), in), true)
		return nil
	}).Shuffle("spout").Shuffle("bolt").Parallelism(2)
	count := func(values string) (n int) {
		for _, source := range []string{"spout", "bolt"} {
			if _, ok := seen.Load(source + values); ok {
				n++
			}
		}
		return n
	}
	const rounded, exact = "{price=1.5 at=2026-07-01 10:00:00 +0000 UTC}", "{price=1.50 at=2026-07-01 12:00:00 +0200 +0200}"

	r := startIn(t, 1, b)
	r.await("floats and UTC", func() bool { return count(rounded) == 2 })
	if count(exact) > 0 {
		t.Fatal("a decimal was sent while a worker of the first release could have started")
	}
	r.mu.Lock()
	r.format = fsm.Format
	r.mu.Unlock()
	r.apply(fsm.Command{Members: &fsm.Members{Nodes: []fsm.Node{{ID: "node0", Format: fsm.Format}}}})
	r.await("decimals and offsets", func() bool { return count(exact) == 2 })
}
