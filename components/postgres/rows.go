package postgres

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// rowWriter writes a task's rows, and leaves out the bad ones. It has what one transaction learns for the next.
type rowWriter struct {
	policy sink.Policy
	history
	arrivals
	// couldRead says that the user has had the SELECT privilege, so that to lack it is an outage.
	couldRead bool
	// fallback is the statement_timeout for a server that has none. It is 0 before the first transaction.
	fallback time.Duration
}

// maxTimeout bounds the fallback.
const maxTimeout = 24 * time.Hour

// adjustFallback follows a transaction. A timeout that the user has not asked for must not keep rows out for good.
func (w *rowWriter) adjustFallback(tx *transaction, took time.Duration, err error) {
	switch {
	case timedOut(err) && tx.ownTimeout:
		w.fallback = min(2*w.fallback, maxTimeout)
	case err == nil && w.fallback > defaultTimeout && took < w.fallback/4:
		w.fallback = max(w.fallback/2, defaultTimeout)
	}
}

// attempt is one transaction's try at writing some records.
type attempt struct {
	*rowWriter
	*transaction
	ctx    context.Context
	count  int
	record func(index int) record
	// repeats has the indexes of the rows that the table is known to have.
	repeats map[int32]bool
	// constraints has the verdicts on those that have been violated.
	constraints map[[4]string]errorClass
	// worked says that some rows have been written. failed and cause are those of the last try that was suspect.
	worked bool
	failed []row
	cause  error
}

// write writes the records from 0 to count, and returns the causes of those that it refuses. What an earlier
// transaction refused is judged again, since the table may have changed.
func (w *rowWriter) write(ctx context.Context, tx *transaction, count int, record func(int) record) (refused map[int]error, err error) {
	w.couldRead = w.couldRead || tx.table.readable
	w.fallback = cmp.Or(w.fallback, defaultTimeout)
	if err := tx.lockTable(ctx, w.fallback); err != nil {
		return nil, err
	}
	began := w.policy.Now()
	a := &attempt{rowWriter: w, transaction: tx, ctx: ctx, count: count, record: record,
		repeats: map[int32]bool{}, constraints: map[[4]string]errorClass{}}
	w.policy.Atomic, w.policy.Probe = true, a.probe
	defer func() { w.policy.Probe = nil }() // which would keep the records in memory
	if len(tx.table.key) == 0 {
		refused, err = a.insertAll()
	} else {
		refused, err = a.upsertAll()
	}
	w.adjustFallback(tx, w.policy.Now().Sub(began), err)
	if err != nil {
		return nil, err
	}
	w.finished(refused, record)
	w.forgetArrivals()
	tx.duplicates = int64(len(a.repeats))
	tx.written = int64(count - len(refused) - len(a.repeats))
	return refused, tx.flush(ctx)
}

// numbered returns the entries for some records.
func numbered(from, to int) []entry {
	entries := make([]entry, to-from)
	for i := range entries {
		entries[i].index = int32(from + i)
	}
	return entries
}

func (a *attempt) insertAll() (map[int]error, error) {
	refused := map[int]error{}
	for from := 0; from < a.count; from += sink.DatabaseBatch.Tuples {
		some, err := a.apply(numbered(from, min(from+sink.DatabaseBatch.Tuples, a.count)))
		if err != nil {
			return nil, err
		}
		maps.Copy(refused, some)
	}
	return refused, nil
}

func (a *attempt) upsertAll() (refused map[int]error, err error) {
	entries, unranked, err := a.rank(numbered(0, a.count))
	if err != nil {
		return nil, err
	}
	t := a.table
	// A trigger may make one key of two. With no version each key has one task, so any order is safe from deadlocks.
	refused, err = upserts{destination: a, onlyKeys: t.onlyKeys(), keepOrder: t.rewrites && t.version == "" && !t.onlyKeys()}.write(entries)
	maps.Copy(refused, unranked)
	return refused, err
}

func (a *attempt) dependsOnOrder(cause error) bool {
	return hasCode(cause, uniqueViolation) || hasCode(cause, exclusionViolation) ||
		hasCode(cause, foreignKeyViolation) && a.table.refersToItself || isRaised(cause)
}

// apply implements destination. Only one batch at a time is in memory as text.
func (a *attempt) apply(entries []entry) (refused map[int]error, err error) {
	refused = map[int]error{}
	rows := make([]row, 0, min(len(entries), sink.DatabaseBatch.Tuples))
	size := 0
	for i, e := range entries {
		r := a.record(int(e.index))
		switch values, err := a.table.valuesOf(r); {
		case topology.IsFatal(err):
			return nil, err
		case err != nil:
			refused[int(e.index)] = err
		default:
			rows = append(rows, row{e, values})
			size += len(r.packed)
		}
		if i == len(entries)-1 || len(rows) == sink.DatabaseBatch.Tuples || size > sink.DatabaseBatch.Bytes {
			if err := a.applyBatch(rows, refused); err != nil {
				return nil, err
			}
			rows, size = rows[:0], 0
		}
	}
	return refused, nil
}

// errOvertaken has the transaction tried again, since a suspect that was put off may have overwritten a newer row.
var errOvertaken = errors.New("the server refused a row, and took it after later ones")

// applyBatch takes rows through the policy, and adds to refused.
func (a *attempt) applyBatch(all []row, refused map[int]error) error {
	// causes has the server's errors for rows that were tried alone.
	causes := map[int]error{}
	lastWritten := -1
	batch := sink.Batch[row]{Records: all}
	err := batch.Write(a.ctx, &a.policy, func(_ context.Context, tuples []int) error {
		rows := all[tuples[0]:][:len(tuples)] // the policy only halves them
		refusal, err := a.insertNew(rows)
		if err != nil {
			return err
		}
		if refusal != nil {
			causes[tuples[0]] = detailed(refusal)
			return a.blame(refusal, rows)
		}
		if tuples[0] < lastWritten && len(a.table.key) > 0 {
			return errOvertaken
		}
		lastWritten = tuples[len(tuples)-1]
		a.succeeded(a.record(int(rows[len(rows)-1].index)), a.table)
		return nil
	})
	for i := range batch.Failed {
		refused[int(all[i].index)] = causes[i]
	}
	return err
}
