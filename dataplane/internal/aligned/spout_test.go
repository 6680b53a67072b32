package aligned

import (
	"errors"
	"testing"

	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/topology"
)

func TestOnlyALongCallToNextIsRefusedForWhatItRejects(t *testing.T) {
	s := &spout{participant: new(participant), Spout: &exec.Spout{Executor: &exec.Executor{
		Epoch:     &epoch.Epoch{Plan: &plan.Plan{Spec: new(topology.Spec)}},
		Component: &plan.Component{Component: new(topology.Component)},
	}}}
	s.open.bytes = maxRejectedInCall + 1
	task := new(exec.SpoutTask)
	task.Records = exec.Burst
	if err := s.Reject(task, nil, []byte("x"), errors.New("bad")); err != nil {
		t.Fatalf("a call within the limit that the error gives was refused: %v", err)
	}
	task.Records++
	if s.Reject(task, nil, []byte("x"), errors.New("bad")) == nil {
		t.Fatal("a long call may reject any amount")
	}
}
