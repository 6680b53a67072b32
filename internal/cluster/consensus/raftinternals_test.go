package consensus

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// follower returns a Raft that has never heard from the other voter, and would not miss it for an hour.
func follower(t *testing.T) *raft.Raft {
	config, store, snapshots := raft.DefaultConfig(), raft.NewInmemStore(), raft.NewInmemSnapshotStore()
	config.LocalID, config.Logger = "a", hclog.NewNullLogger()
	config.HeartbeatTimeout, config.ElectionTimeout = time.Hour, time.Hour
	_, transport := raft.NewInmemTransport("a")
	servers := raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}, {ID: "b", Address: "b"}}}
	check(t, raft.BootstrapCluster(config, store, store, snapshots, transport, servers))
	r := must(raft.NewRaft(config, &raft.MockFSM{}, store, store, snapshots, transport))
	t.Cleanup(func() { check(t, r.Shutdown().Error()) })
	return r
}

func TestAFutureThatRaftAbandonsEndsWithItsContext(t *testing.T) {
	r := follower(t)
	check(t, r.Shutdown().Error())
	// A stopped Raft refuses a request, or with an even chance queues it for nobody.
	for range 50 {
		late := errors.New("too late")
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(late)
		if err := await(ctx, r.VerifyLeader()); !errors.Is(err, late) {
			t.Fatalf("got %v", err)
		}
	}
}

func TestEveryKindOfFutureThatIsAwaitedHasTheField(t *testing.T) {
	r := follower(t)
	for name, future := range map[string]raft.Future{
		"Apply": r.Apply(nil, 0), "Barrier": r.Barrier(0), "VerifyLeader": r.VerifyLeader(),
		"AddVoter": r.AddVoter("c", "c", 0, 0), "BootstrapCluster": r.BootstrapCluster(raft.Configuration{}),
		"LeadershipTransferToServer": r.LeadershipTransferToServer("b", "b"),
	} {
		// await panics if the field has gone, or has another type.
		if err := await(patient(t), future); err == nil || errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a follower answered %s with %v", name, err)
		}
	}
}

func TestAFollowerChecksOnItsLeaderWhenItsTimeoutShrinks(t *testing.T) {
	r := follower(t)
	check(t, setTimeout(r, time.Hour))
	if state := r.State(); state != raft.Follower {
		t.Fatalf("it is a %v already", state)
	}
	check(t, checkLeaderNow(r, time.Hour))
	eventually(t, "the follower starts an election", func() bool { return r.State() == raft.Candidate })
}
