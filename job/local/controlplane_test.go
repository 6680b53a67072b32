package local

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology"
)

// registered returns a control plane whose worker has registered, and a function that makes that worker's requests.
func registered(t *testing.T) (*controlPlane, func(control.Request) control.Reply) {
	log := slog.New(slog.DiscardHandler)
	s, err := openStore(&topology.Spec{Name: "job", Config: topology.Config{Guarantee: topology.ExactlyOnce}}, Options{Log: log})
	if err != nil {
		t.Fatal(err)
	}
	c := newControlPlane(s, &deadLetters{store: s, log: log}, log)
	request := func(r control.Request) control.Reply {
		reply, err := c.Commit(t.Context(), r)
		if err != nil || reply.Error != "" {
			t.Fatalf("got %+v and %v", reply, err)
		}
		return reply
	}
	request(control.Request{Register: new(control.Register)})
	return c, request
}

func TestAClustersLimitsDoNotApply(t *testing.T) {
	c, request := registered(t)
	large := strings.Repeat("x", 3<<20)
	if request(control.Request{Agree: &control.Agree{Component: "in", Key: "files", Value: large}}).Value != large {
		t.Error("a large value was not agreed on")
	}
	for range fsm.MaxLetterBatches + 1 {
		request(control.Request{StoreLetters: &control.StoreLetters{Epoch: 1, Letters: make([]control.Letter, 1)}})
	}
	if result, _ := c.outcome(nil); result.Dead != fsm.MaxLetterBatches+1 {
		t.Errorf("there are %d dead letters", result.Dead)
	}
}

func TestARunThatIsDrainingCanStillFail(t *testing.T) {
	c, request := registered(t)
	c.drain()
	request(control.Request{Fail: &control.Fail{Reason: "the last flush failed"}})
	orders, _ := c.Orders(t.Context(), 0)
	if _, err := c.outcome(nil); err == nil || err.Error() != "the last flush failed" || orders.Includes(c.id) {
		t.Errorf("got %v, and the orders %+v", err, orders)
	}
}

func TestRollbacksAreDelayedThoughTheWorkerIsNeverUp(t *testing.T) {
	c, request := registered(t)
	for epoch := range uint32(5) {
		request(control.Request{Rollback: &control.Rollback{Epoch: epoch + 1, Penalty: control.Transient}})
	}
	if orders, _ := c.Orders(t.Context(), 0); orders.StartDelay == 0 || !orders.Restarted {
		t.Errorf("got %+v", orders)
	}
}

func TestARunGivesUpOnARecordThatKeepsRollingItBack(t *testing.T) {
	c, request := registered(t)
	var reply control.Reply
	for epoch := range uint32(4) {
		if reply.Fenced {
			t.Fatalf("it gave up after %d rollbacks", epoch)
		}
		reply = request(control.Request{Rollback: &control.Rollback{Epoch: epoch + 1, Reason: "a bolt failed", Penalty: control.PoisonRecord}})
	}
	orders, _ := c.Orders(t.Context(), 0)
	_, err := c.outcome(nil)
	if !reply.Fenced || orders.Includes(c.id) || err == nil || !strings.HasSuffix(err.Error(), "3 times: a bolt failed") {
		t.Errorf("got %+v and %v, and the orders %+v", reply, err, orders)
	}
}
