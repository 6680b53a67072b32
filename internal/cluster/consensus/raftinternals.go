package consensus

// This file has all that relies on how hashicorp/raft works inside, and not on its API. Each function has a canary
// in raftinternals_test.go, which fails if a new version of the library breaks it.

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/hashicorp/raft"
)

// await waits for a future, or for ctx. Raft's own timeouts cover only the queueing, and a future that is
// queued when Raft shuts down never finishes, so a goroutine that waited for it could not be stopped.
func await(ctx context.Context, future raft.Future) error {
	// A future that may have to wait is a pointer. It has this exported field, though its type is not exported.
	if waiting := reflect.ValueOf(future); waiting.Kind() == reflect.Pointer {
		giveUp := make(chan struct{})
		defer context.AfterFunc(ctx, func() { close(giveUp) })()
		waiting.Elem().FieldByName("ShutdownCh").Set(reflect.ValueOf(giveUp))
	}
	err := future.Error()
	if errors.Is(err, raft.ErrRaftShutdown) && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// checkLeaderNow makes a follower start an election at once if it has not heard from a leader within timeout. Raft
// has no call for that, but it checks whenever its timeout shrinks, even by a nanosecond.
func checkLeaderNow(r *raft.Raft, timeout time.Duration) error {
	return errors.Join(setTimeout(r, timeout+1), setTimeout(r, timeout))
}
