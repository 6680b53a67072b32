package consensus

import (
	"context"
	"errors"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

func TestAFutureThatRaftAbandonsEndsWithItsContext(t *testing.T) {
	config, store := raft.DefaultConfig(), raft.NewInmemStore()
	config.LocalID, config.Logger = "a", hclog.NewNullLogger()
	_, transport := raft.NewInmemTransport("")
	r, err := raft.NewRaft(config, &raft.MockFSM{}, store, store, raft.NewInmemSnapshotStore(), transport)
	if err != nil {
		t.Fatal(err)
	}
	if err := r.Shutdown().Error(); err != nil {
		t.Fatal(err)
	}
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
