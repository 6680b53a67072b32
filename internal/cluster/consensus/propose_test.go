package consensus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestWritesGoThroughAnyNodeAndSurviveFailover(t *testing.T) {
	t.Parallel()
	nodes := settle(t, 3, startCluster(t, 3)...)
	nodes[1].write("before")
	nodes[0].crash()
	nodes[1].write("during")
	nodes[2].has("before", "during")

	nodes[1].crash()
	nodes[2].waitsFor("a leader")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := nodes[2].Propose(ctx, []byte("alone")); !errors.Is(err, ErrNoQuorum) {
		t.Errorf("Propose in a minority: %v", err)
	}
	if err := nodes[2].Sync(ctx); !errors.Is(err, ErrNoQuorum) {
		t.Errorf("Sync in a minority: %v", err)
	}
	nodes[0].start().has("before", "during")

	nodes[2].stop()
	if err := nodes[2].Sync(t.Context()); !errors.Is(err, ErrClosed) {
		t.Errorf("Sync after Close: %v", err)
	}
}

func TestSyncSeesEveryEarlierWrite(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	t.Run("writers", func(t *testing.T) {
		var writers sync.WaitGroup
		for i := range 6 {
			writers.Go(func() {
				t.Run(fmt.Sprint(i), func(t *testing.T) {
					writer, reader := *nodes[i%3], *nodes[(i+1)%3]
					writer.t, reader.t = t, t
					for round := range 15 {
						word := fmt.Sprint(i, "-", round)
						writer.write(word)
						reader.has(word)
					}
				})
			})
		}
		writers.Wait()
	})
}

func TestLargestCommandIsForwarded(t *testing.T) {
	follower := settle(t, 2, startCluster(t, 2)...)[1]
	command := append([]byte("large"), bytes.Repeat([]byte(" "), MaxCommandSize-len("large"))...)
	_, err := follower.Propose(patient(t), command)
	check(t, err)
	follower.has("large")
	if _, err := follower.Propose(patient(t), append(command, ' ')); !errors.Is(err, ErrTooLarge) {
		t.Errorf("one byte more: %v", err)
	}
}

func TestALateHeartbeatDoesNotSendACommandAgain(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 2)
	round := 0
	// A real election may repeat a command, so only a round without one counts.
	eventually(t, "a term lasts through a write", func() bool {
		round++
		nodes = settle(t, 2, nodes...)
		leader, follower, word, term := nodes[0], nodes[1], fmt.Sprint("once-", round), nodes[0].Term()
		applied := func() int {
			state, _ := follower.fsm.read()
			return len(slices.DeleteFunc(slices.Clone(state.Words), func(w string) bool { return w != word }))
		}
		leader.fsm.mu.Lock()
		answer := sync.OnceFunc(leader.fsm.mu.Unlock)
		defer answer()
		proposed, ctx := make(chan error, 1), patient(t)
		go func() {
			_, err := follower.Propose(ctx, []byte(word))
			proposed <- err
		}()
		eventually(t, "the command is committed", func() bool { return applied() > 0 || follower.Term() != term })

		follower.view.mu.Lock()
		follower.view.noteLeader(follower.ctx, "", term)
		follower.view.mu.Unlock()
		follower.refresh()
		answer()

		check(t, <-proposed)
		follower.has(word)
		if follower.Term() != term {
			return false
		}
		if times := applied(); times != 1 {
			t.Errorf("applied %d times", times)
		}
		return true
	})
}

func TestLeadRunsOnTheLeaderWithItsStateCurrent(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	var leading [3]atomic.Bool
	var written atomic.Uint64
	var loops sync.WaitGroup
	defer loops.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	nodes = settle(t, 3, nodes...)
	for i, n := range nodes {
		loops.Go(func() {
			n.Lead(ctx, func(termCtx context.Context) {
				if want := written.Load(); n.fsm.Index() < want {
					t.Errorf("the leader's work began before entry %d was applied", want)
				}
				leading[i].Store(true)
				<-termCtx.Done()
				leading[i].Store(false)
			})
		})
	}
	nodes[0].write("old")
	nodes[0].has("old")
	written.Store(nodes[0].fsm.Index())
	nodes[0].stop()
	eventually(t, "one survivor leads", func() bool { return !leading[0].Load() && leading[1].Load() != leading[2].Load() })
}

// With two voters the one that remains can never win an election alone, so a
// new term shows that leadership was handed over.
func TestCloseHandsOverLeadership(t *testing.T) {
	t.Parallel()
	nodes := settle(t, 2, startCluster(t, 2)...)
	eventually(t, "the follower is fit to lead", func() bool {
		nodes = settle(t, 2, nodes...)
		return nodes[0].transport.healthy(nodes[1].self.ID)
	})
	term := nodes[1].raft.CurrentTerm()
	nodes[0].stop()
	eventually(t, "a new term begins", func() bool { return nodes[1].raft.CurrentTerm() > term })
}
