package aligned

import (
	"testing"
	"time"

	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/watch"
	"github.com/galestream/gale/topology"
)

func TestAnAckOfTheTupleThatHoldsUpABarrierWakesTheExecutor(t *testing.T) {
	bell := watch.NewBell()
	b := &bolt{Bolt: &exec.Bolt{Executor: &exec.Executor{
		Endpoint:  &exchange.Endpoint{In: exchange.Inbox{Bell: bell}},
		Component: &plan.Component{Component: new(topology.Component)},
	}}}
	as := &b.attempts
	as.bolt = b.Bolt
	in := tuple{task: &boltTask{BoltTask: new(exec.BoltTask), bolt: b}, in: new(host.Input)}
	acted := as.begin(in, time.Time{})
	acted.acted = true
	// This one stays held, and the checkpoint can store it.
	as.begin(in, time.Time{})

	if _, ok := as.atBarrier(func() { t.Fatal("the barrier was sent") }); ok {
		t.Fatal("no tuple was in the way")
	}
	acted.Release(nil)
	if len(bell) == 0 {
		t.Fatal("the executor was not woken")
	}
}
