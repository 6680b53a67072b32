package dataplane

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/snapshot"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// The effects that show that the faults do some harm. A simulation in which one never occurs has gone blind.
const (
	rollbacks          = "rollbacks"
	abortedCheckpoints = "aborted checkpoints"
	overtakenBarriers  = "checkpoints with overtaken tuples"
	interruptedFirings = "checkpoints between timers that were due"
	storedHolds        = "checkpoints with held tuples"
	timeFromSpouts     = "checkpoints with watermarks from spouts"
	timeFromBolts      = "checkpoints with watermarks from bolts"
	waitsForPeers      = "reports of a spout that waits for a slower one"
	repeatedBatches    = "batches given to the sink again"
	repeatedRecords    = "records written again"
	replayedLetters    = "dead letters replayed"
	storedPositions    = "checks of positions stored by acking"
	handedBackRecords  = "records that a spout emitted again itself"
	forgottenTuples    = "held tuples left to time out"
	writtenBatches     = "held batches written"
	refusedRecords     = "records refused by the sink"
	sharedTrees        = "acks of shared trees"
	lostFrames         = "frames lost"
	lateRequests       = "requests that outlived their caller"
	fencedRequests     = "requests fenced"
)

var (
	commonEffects = []string{
		rollbacks, abortedCheckpoints, overtakenBarriers, repeatedBatches, repeatedRecords, replayedLetters, storedPositions, lostFrames,
		timeFromSpouts, timeFromBolts, waitsForPeers, spills, diskReads, writtenBatches,
	}
	rareEffects = []string{storedHolds, interruptedFirings, handedBackRecords, forgottenTuples, refusedRecords, sharedTrees, lateRequests, fencedRequests, diskFailures}
)

// checkChange follows every change to the replicated state.
func (s *simulation) checkChange(before, after *fsm.Topology) {
	if after.Outcome == fsm.Failed {
		s.failf("the topology failed: %s", after.Reason)
	}
	if after.Rollbacks.Count > before.Rollbacks.Count {
		s.log.Info("rolled back", "epoch", after.Epoch, "reason", after.Rollbacks.Reason)
		s.effects[rollbacks]++
	}
	s.effects[replayedLetters] += max(0, before.DeadLetters()-after.DeadLetters())
	// Undoing an update can go back to having none.
	if after.Checkpoint != before.Checkpoint && after.Checkpoint != nil {
		s.checkCheckpoint(after)
	}
	moved := !maps.EqualFunc(before.Positions, after.Positions, maps.Equal)
	if !after.Spec.Checkpoints() && (moved || after.DeadLetters() < before.DeadLetters()) {
		s.effects[storedPositions]++
		s.checkPositions()
	}
}

func (s *simulation) checkCheckpoint(t *fsm.Topology) {
	s.log.Info("committed", "checkpoint", t.Checkpoint.ID, "positions", t.Positions)
	for _, name := range t.Checkpoint.Blobs() {
		if s.blobs[name] == nil {
			s.failf("checkpoint %d was committed before its blobs were stored", t.Checkpoint.ID)
		}
	}
	if snapshot.PastOf(t.Checkpoint, "window", 0, 0).Watermark != state.Never {
		s.effects[map[bool]string{false: timeFromSpouts, true: timeFromBolts}[s.timeInBolts]]++
	}
	undelivered := t.Checkpoint.Undelivered()
	if undelivered["publish"].Held > 0 {
		s.effects[overtakenBarriers]++
	}
	if undelivered["gather"].Held > 0 {
		s.effects[storedHolds]++
	}
}

// publish writes a batch that the sink has not had before.
func (s *simulation) publish(batch topology.Batch, lines []string) {
	s.record(uint64(crc32.ChecksumIEEE(batch.Data)))
	s.log.Info("published", "checkpoint", batch.Checkpoint, "shard", batch.Shard, "data", batch.Data)
	if c := s.topology().Checkpoint; c == nil || c.ID < batch.Checkpoint {
		s.failf("a batch was published before its checkpoint, %d, was committed", batch.Checkpoint)
	}
	for _, text := range lines {
		s.output[text]++
		if s.output[text] > 1 {
			s.failf("counted twice: %q was published again", text)
		}
	}
}

// deadLetters returns the stored ones, by record.
func (s *simulation) deadLetters() map[record][]control.Letter {
	byRecord := map[record][]control.Letter{}
	for _, batch := range s.topology().Letters {
		letters, err := control.DecodeLetters(s.blobs[batch.Blob])
		if err != nil {
			s.failf("cannot read the dead letters: %v", err)
		}
		for _, l := range batch.Remaining(letters) {
			r := recordOfLetter(l)
			byRecord[r] = append(byRecord[r], l)
		}
	}
	return byRecord
}

func recordOfLetter(l control.Letter) record {
	first := fmt.Sprint(l.ByField()[l.Fields[0]])
	return parseRecord(strings.TrimPrefix(first, "due "))
}

// arrived reports whether a record has reached both sinks of the at-least-once job.
func (s *simulation) arrived(r record) bool {
	return s.written["store"][r] > 0 && s.written["archive"][r] > 0
}

// checkPositions holds the at-least-once job to this: a crash of every worker now would lose nothing.
func (s *simulation) checkPositions() {
	letters := s.deadLetters()
	for r := range s.input {
		if !s.arrived(r) && letters[r] == nil && s.passed(r) {
			s.failf("lost: the stored position has passed record %d, which has not arrived and is no dead letter", r)
		}
	}
}

// passed reports whether a record is before the stored position of its split.
func (s *simulation) passed(r record) bool {
	return r < parseRecord(s.topology().Positions[r.spout()][r.split()])
}

// checkAck holds that a spout is told that a record is done with only once no crash could lose it.
func (s *simulation) checkAck(r record) {
	if s.topology().Spec.Checkpoints() {
		if !s.passed(r) {
			s.failf("lost: record %d was acked before a checkpoint had it", r)
		}
	} else if !s.arrived(r) && s.deadLetters()[r] == nil {
		s.failf("lost: record %d was acked, but has not arrived and is no dead letter", r)
	}
}

// checkAtLeastOnce follows the end of that job.
func (s *simulation) checkAtLeastOnce() {
	letters := s.deadLetters()
	for r := range s.input {
		if letters[r] == nil && !s.arrived(r) {
			s.failf("lost: record %d has not arrived and is no dead letter", r)
			return
		}
		// A spout that replays for itself may be frozen, or stopped, before it has.
		if !s.arrived(r) && !s.deserves(r, letters[r][0]) && !strings.HasSuffix(letters[r][0].Error, deadletter.NotEmittedAgain) {
			s.failf("lost: the good record %d is a dead letter of %s: %s", r, letters[r][0].Bolt, letters[r][0].Error)
		}
		s.effects[repeatedRecords] += max(0, s.written["store"][r]-1)
	}
}

// checkExactlyOnce follows the end of that job.
func (s *simulation) checkExactlyOnce() {
	letters := s.deadLetters()
	for r := range s.input {
		switch found := letters[r]; {
		case len(found) > 1:
			s.failf("counted twice: record %d is a dead letter %d times", r, len(found))
		case len(found) == 0 && (s.bad(r) || s.unreadable(r)):
			s.failf("lost: the bad record %d is no dead letter", r)
		case len(found) == 1 && !s.deserves(r, found[0]):
			s.failf("lost: the good record %d is a dead letter of %s: %s", r, found[0].Bolt, found[0].Error)
		}
	}
	want, read := s.expectedOutput(letters)
	for _, text := range slices.Sorted(maps.Keys(want)) {
		if s.output[text] == 0 {
			s.failf("lost: %q was never published", text)
		}
	}
	for _, text := range slices.Sorted(maps.Keys(s.output)) {
		if !want[text] {
			s.failf("counted twice: %q was published, and should not have been", text)
		}
	}
	totals := s.topology().Totals
	if emitted := totals["left"].Emitted + totals["right"].Emitted; emitted != read {
		s.failf("miscounted: the totals have %d records emitted, of %d", emitted, read)
	}
}

// deserves reports whether the job had a reason to make a dead letter of a record.
func (s *simulation) deserves(r record, l control.Letter) bool {
	switch l.Bolt {
	case "rank", "screen":
		return s.bad(r) || s.fixable(r)
	case "publish":
		return s.unpublishable(r)
	}
	return l.Rejected && s.unreadable(r)
}

// expectedOutput does the work of the exactly-once job in a plain loop. It also returns how many records can be read.
func (s *simulation) expectedOutput(letters map[record][]control.Letter) (lines map[string]bool, read uint64) {
	type pane struct{ key, start int64 }
	lines = map[string]bool{}
	ranks, counts, sums := map[int64]int{}, map[pane]int{}, map[pane]record{}
	for r := range s.input {
		if s.unreadable(r) {
			continue
		}
		read++
		p := pane{r.key(), r.time().Truncate(windowSize).UnixMilli()}
		counts[p]++
		sums[p] += r
		if letters[r] == nil || letters[r][0].Bolt == "publish" {
			ranks[r.key()]++
			lines[line("rank", r.key(), ranks[r.key()])] = true
		}
		if letters[r] == nil {
			lines[line("due", r)] = true
		}
	}
	for p, count := range counts {
		lines[line("window", p.key, p.start, count, sums[p])] = true
	}
	return lines, read
}
