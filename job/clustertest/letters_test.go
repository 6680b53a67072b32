package clustertest_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/job/clustertest"
	"github.com/galestream/gale/topology"
)

// received collects what a bolt is given.
type received struct {
	mu    sync.Mutex
	lines []string
}

func (r *received) add(in topology.Tuple, _ topology.Output) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, fmt.Sprint(in.Values()))
	return nil
}

func (r *received) want(t *testing.T, lines ...string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.lines, lines) {
		t.Fatalf("the bolt was given %q, not %q", r.lines, lines)
	}
}

// scripted is a spout that emits once, and then stays quiet.
type scripted struct{ emit func(topology.Output) }

func (s *scripted) Next(out topology.Output) error {
	if s.emit != nil {
		s.emit(out)
	}
	s.emit = nil
	return nil
}

func (*scripted) Positions() map[string]string { return nil }

func script(b *topology.Builder, id string, emit func(topology.Output)) *topology.SpoutNode {
	return b.Spout(id, func(topology.Task) (topology.Spout, error) { return &scripted{emit}, nil })
}

func awaiting(t *testing.T, c *clustertest.Cluster, name string, done func(types.Topology) bool) types.Topology {
	t.Helper()
	status, err := c.Await(t.Context(), name, done)
	if err != nil {
		t.Fatal(err)
	}
	return status
}

func succeed(t *testing.T) func(any, error) {
	return func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
}

func badRecord(topology.Tuple, topology.Output) error { return topology.BadRecord(errors.New("no")) }

func TestLettersAreReplayedByFieldNameOrKeptWithAReason(t *testing.T) {
	c, must := clustertest.New(t, clustertest.Config{Nodes: 1}), succeed(t)
	for _, guarantee := range []topology.Guarantee{topology.AtLeastOnce, topology.ExactlyOnce} {
		name, ctx := string(guarantee), t.Context()
		b := topology.New(name)
		b.Config.Guarantee = guarantee
		script(b, "in", func(out topology.Output) {
			out.Emit("a", "b", "c")
			for _, stream := range []string{"gone", "unread", "renamed", "keyless"} {
				out.Stream(stream).Emit(stream)
			}
		}).Fields("a", "b", "c").Stream("gone", "x").Stream("unread", "x").Stream("renamed", "x").Stream("keyless", "x")
		script(b, "old", func(out topology.Output) { out.Emit("old") }).Fields("x")
		bolt := b.BoltFunc("out", badRecord).Shuffle("in").Shuffle("old")
		for _, stream := range []string{"gone", "unread", "renamed", "keyless"} {
			bolt.Read(topology.Input{From: "in", Stream: stream, Grouping: topology.Shuffle})
		}
		must(c.Submit(ctx, b))
		awaiting(t, c, name, func(s types.Topology) bool { return s.DeadLetters == 6 })

		var got received
		b = topology.New(name)
		b.Config.Guarantee, b.Config.OnFailure = guarantee, topology.Halt
		script(b, "in", nil).Fields("c", "new", "a").Stream("unread", "x").Stream("renamed", "y").Stream("keyless", "x", "key")
		b.BoltFunc("out", got.add).Shuffle("in").Read(topology.Input{From: "in", Stream: "renamed", Grouping: topology.Shuffle}).
			Read(topology.Input{From: "in", Stream: "keyless", Grouping: topology.ByFields, Fields: []string{"key"}})
		must(nil, c.Update(ctx, name, b))
		// The second time, the letters that are left are the same again.
		for _, total := range []int{5, 4} {
			must(c.Client.ReplayDeadLetters(ctx, name))
			status := awaiting(t, c, name, func(s types.Topology) bool { return s.Replay != nil && !s.Replay.Running })
			if r := status.Replay; r.Total != total || r.Done != total || r.Kept != 4 || r.Failed != 0 || r.Reason == "" || status.LetterStore.Unreplayable != 1 {
				t.Fatalf("%s: got %+v and %+v", name, r, status.LetterStore)
			}
		}
		got.want(t, "[c <nil> a]")
		page, err := c.Client.DeadLetters(ctx, name, 0, 10)
		must(nil, err)
		reasons := map[any]string{"gone": "no longer has the stream", "unread": `reads stream "unread"`, "renamed": `now has ["y"]`, "keyless": `lacks the field "key"`, "old": `came from "old"`}
		for _, l := range page.Letters {
			if want := reasons[l.Values["x"]]; page.Total != 5 || want == "" || !strings.Contains(l.NotReplayed, want) || l.Error != "no" {
				t.Errorf("%s: got %+v among %d", name, l, page.Total)
			}
		}
	}
}

func TestATupleInACheckpointFollowsAnUpdateOfItsFields(t *testing.T) {
	c, must, ctx := clustertest.New(t, clustertest.Config{Nodes: 1}), succeed(t), t.Context()
	b := topology.New("held")
	b.Config.Guarantee, b.Config.MessageTimeout = topology.ExactlyOnce, topology.Duration(1e9)
	script(b, "in", func(out topology.Output) { out.Emit("a", "b") }).Fields("a", "b")
	b.BoltFunc("out", func(topology.Tuple, topology.Output) error { return errors.New("down") }).Shuffle("in")
	must(c.Submit(ctx, b))
	awaiting(t, c, "held", func(s types.Topology) bool { return s.Component("in").Acked == 1 })
	var got received
	b = topology.New("held")
	b.Config.Guarantee = topology.ExactlyOnce
	script(b, "in", nil).Fields("new", "b", "a")
	b.BoltFunc("out", got.add).Shuffle("in")
	must(nil, c.Update(ctx, "held", b))
	if status := awaiting(t, c, "held", func(s types.Topology) bool { return s.Component("out").Acked+uint64(s.DeadLetters) == 1 }); status.DeadLetters > 0 {
		t.Fatal("it became a dead letter")
	}
	got.want(t, "[<nil> b a]")
}
