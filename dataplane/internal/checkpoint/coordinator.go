// Package checkpoint has the decisions about checkpoints: when to take one, when it is whole, and which layers
// to merge. It has no clock, socket or goroutine.
package checkpoint

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
)

// Kind says what a Message is.
type Kind string

// The coordinator sends the first three to every worker, in one order. Workers send it the rest.
const (
	Trigger   Kind = "trigger"
	Committed Kind = "committed"
	Aborted   Kind = "aborted"

	// Stored brings a worker's Part, which is on a majority of the nodes.
	Stored Kind = "stored"
	// Overdue gives up a checkpoint that has not passed all of a worker's executors in time.
	Overdue Kind = "overdue"
	// Request asks for the next checkpoint at once.
	Request Kind = "hurry"
)

// Message passes between the coordinator and a worker.
type Message struct {
	Kind Kind   `json:"kind"`
	ID   uint64 `json:"id,omitempty"`
	// Worker has stored Part, whose checkpoint has its shard alone. Written is the size of its new layer.
	Worker  int             `json:"worker,omitempty"`
	Part    *control.Commit `json:"part,omitempty"`
	Written int64           `json:"written,omitempty"`
}

// shortestGap is the least time from the start of one checkpoint to that of the next, however often they are requested.
const shortestGap = 10 * time.Millisecond

// Coordinator runs one checkpoint at a time, for one epoch.
type Coordinator struct {
	interval time.Duration
	workers  int

	id                 uint64
	started            time.Time
	requested, overdue bool
	// parts is nil unless a checkpoint is open.
	parts map[int]Message
	// last is what was last committed in this epoch.
	last      *manifest.Checkpoint
	unsettled int
}

// NewCoordinator carries on from the id of the last committed checkpoint.
func NewCoordinator(last uint64, workers int, interval time.Duration, now time.Time) *Coordinator {
	return &Coordinator{interval: interval, workers: workers, id: last, started: now}
}

// Receive takes a worker's message.
func (c *Coordinator) Receive(m Message) {
	switch {
	case m.Kind == Request:
		c.requested = true
	case c.parts == nil || m.ID != c.id:
	case m.Kind == Overdue:
		c.overdue = true
	case m.Kind == Stored && m.Part != nil:
		c.parts[m.Worker] = m
	}
}

// Step is what the caller is to do next. With none of its fields set, that is to wait for a message.
type Step struct {
	// Announce goes to every worker, if it has a Kind. A Commit must succeed first; if it fails, call Refused
	// and announce what that returns.
	Announce Message
	Commit   *control.Commit
	// Started is when a checkpoint that is whole began.
	Started time.Time
	// WaitUntil is when to ask again.
	WaitUntil time.Time
}

// Step moves on.
func (c *Coordinator) Step(now time.Time) Step {
	switch {
	case c.parts == nil:
		gap := c.interval
		if c.requested {
			gap = shortestGap
		}
		if due := c.started.Add(gap); now.Before(due) {
			return Step{WaitUntil: due}
		}
		c.id++
		c.started, c.parts, c.requested, c.overdue = now, map[int]Message{}, false, false
		return Step{Announce: Message{Kind: Trigger, ID: c.id}}
	case c.overdue:
		// The next starts an interval from now, which gives the inputs that were blocked a turn.
		c.parts, c.started = nil, now
		return Step{Announce: Message{Kind: Aborted, ID: c.id}}
	case len(c.parts) < c.workers:
		return Step{}
	}
	commit, written := c.assemble()
	step := Step{Announce: Message{Kind: Committed, ID: c.id, Written: written}, Started: c.started}
	// One that is the same as the last is as good as committed, so an idle topology writes nothing.
	if c.last == nil || len(commit.Positions)+len(commit.Letters)+len(commit.Replayed)+len(commit.Replay.Batches) > 0 ||
		commit.Replay.Unsettled != c.unsettled || !reflect.DeepEqual(c.last.Shards, commit.Checkpoint.Shards) || !reflect.DeepEqual(c.last.Counts, commit.Checkpoint.Counts) {
		step.Commit = commit
	}
	c.parts, c.last, c.unsettled = nil, &commit.Checkpoint, commit.Replay.Unsettled
	return step
}

// Refused follows a commit that failed.
func (c *Coordinator) Refused(now time.Time) Message {
	c.last, c.started, c.requested = nil, now, false
	return Message{Kind: Aborted, ID: c.id}
}

func (c *Coordinator) assemble() (whole *control.Commit, written int64) {
	whole = &control.Commit{Checkpoint: manifest.Checkpoint{ID: c.id}}
	for _, worker := range slices.Sorted(maps.Keys(c.parts)) {
		part := c.parts[worker].Part
		written += c.parts[worker].Written
		whole.Checkpoint.Shards = append(whole.Checkpoint.Shards, part.Checkpoint.Shards...)
		whole.Checkpoint.Counts = whole.Checkpoint.Counts.Plus(part.Checkpoint.Counts)
		whole.Letters, whole.Replayed = append(whole.Letters, part.Letters...), append(whole.Replayed, part.Replayed...)
		whole.Replay = whole.Replay.Plus(part.Replay)
		for spout, positions := range part.Positions {
			whole.AddPositions(spout, positions)
		}
	}
	return whole, written
}
