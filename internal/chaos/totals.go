package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/topology"
	"github.com/google/renameio/v2"
)

// endDelay is how far ahead the end of the input is set, so that no task has passed it.
const endDelay = time.Second

// finish ends the input of an exactly-once run, and checks the totals that were in managed state.
func (r *run) finish(ctx context.Context) error {
	end := time.Now().Add(endDelay)
	records := r.audit.schedule.dueBy(end)
	if err := renameio.WriteFile(r.endFile(), strconv.AppendInt(nil, records, 10), 0o600); err != nil {
		return err
	}
	t, err := r.awaitStatus(ctx, func(t types.Topology) error {
		if t.Status != types.Finished {
			return fmt.Errorf("the input has ended, but the topology is %s %s", t.Status, t.Reason)
		}
		return nil
	})
	r.count(end)
	if err != nil {
		return err
	}
	if t.Guarantee != string(topology.ExactlyOnce) || t.Checkpoint == nil {
		return fmt.Errorf("the topology ran %s", t.Guarantee)
	}
	v := &r.verdict
	v.Checkpoints, v.Rollbacks = t.Checkpoint.ID, t.Checkpoint.Rollbacks
	for _, c := range t.Components {
		v.Retried += c.Failed
	}
	if v.Retried == 0 && records >= tallyFails {
		r.violation(errors.New("no tuple failed, so retries were not tested"))
	}
	if v.Duplicated > 0 {
		r.violation(fmt.Errorf("the sink shows %d records again", v.Duplicated))
	}
	r.violation(checkNoDeadLetters(t))
	var totals []line
	if err := newOutputFolder(r.totalsDir()).read(end, true, func(l line) error { totals = append(totals, l); return nil }); err != nil {
		return err
	}
	v.Totals = len(totals)
	r.violation(r.audit.checkTotals(records, totals))
	return nil
}

// checkTotals compares the final totals, and the counts that records carried, with plain arithmetic.
func (a *audit) checkTotals(records int64, totals []line) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	want := map[int64]total{}
	for n := range records {
		t := want[keyOf(n)]
		want[keyOf(n)] = total{t.Count + 1, t.Sum + n}
	}
	var wrong []error
	for _, l := range totals {
		t, ok := want[l.Key]
		delete(want, l.Key)
		switch {
		case !ok:
			wrong = append(wrong, fmt.Errorf("key %d has an extra total", l.Key))
		case t != total{l.Count, l.Sum}:
			wrong = append(wrong, fmt.Errorf("key %d has %d records that sum to %d, and should have %d that sum to %d", l.Key, l.Count, l.Sum, t.Count, t.Sum))
		case a.counts[l.Key] != t.Count*(t.Count+1)/2:
			wrong = append(wrong, fmt.Errorf("the records of key %d were not counted from 1 to %d", l.Key, t.Count))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(want)) {
		wrong = append(wrong, fmt.Errorf("key %d has no total", key))
	}
	if len(wrong) > 0 {
		return fmt.Errorf("%d of the totals are wrong: %w", len(wrong), wrong[0])
	}
	return nil
}
