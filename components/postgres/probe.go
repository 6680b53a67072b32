package postgres

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

const (
	// probeRows is how many rows of each kind a probe tries.
	probeRows = 4
	// outageRows that fail alike, with no success among them, are an outage, as they are for the policy.
	outageRows = 20
)

// arrivals are the records that a task has received since it last wrote a batch. Those that wait behind a failing batch
// can show whether the table takes new rows. Its methods may be called at the same time.
type arrivals struct {
	mu       sync.Mutex
	received int
	latest   [probeRows]record
}

func (a *arrivals) receive(in topology.Tuple) record {
	r := record{in.Fields(), in.Pack()}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.latest[a.received%probeRows] = r
	a.received++
	return r
}

func (a *arrivals) latestArrivals() (latest []record, received int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.latest[:min(a.received, probeRows)]), a.received
}

func (a *arrivals) forgetArrivals() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.received = 0
	clear(a.latest[:])
}

// history is the evidence that a task's earlier tries have left.
type history struct {
	// samples are the records that were last seen to be good, the latest first.
	samples []record
	// goodStamp is the table's stamp at the last success.
	goodStamp string
	successes int
	// failedAfter has the packed records of this batch that have failed alone, with the successes before the first time.
	failedAfter map[string]int
	// unproven counts the suspects that have been refused since the last success.
	unproven int
}

func (h *history) succeeded(r record, t *table) {
	h.goodStamp = t.stamp
	h.successes++
	h.unproven = 0
	h.samples = slices.DeleteFunc(h.samples, func(s record) bool { return s.packed == r.packed })
	h.samples = slices.Insert(h.samples[:min(len(h.samples), probeRows-1)], 0, r)
}

// failsAlone notes a failure, and reports whether the record has failed before and after a success. The policy cannot
// see that if a rollback came between, as it does when a batch's last row is the bad one.
func (h *history) failsAlone(r record) bool {
	if before, ok := h.failedAfter[r.packed]; ok {
		return h.successes > before
	}
	if h.failedAfter == nil {
		h.failedAfter = map[string]int{}
	}
	h.failedAfter[r.packed] = h.successes
	return false
}

// finished ends a batch.
func (h *history) finished(refused map[int]error, record func(int) record) {
	for i := range refused {
		if before, ok := h.failedAfter[record(i).packed]; ok && before == h.successes {
			h.unproven++
		}
	}
	h.failedAfter = nil
}

// probe finds out whether the table takes any row. It tries those that were good, some of the batch's, the latest to
// arrive, and the table's own.
func (a *attempt) probe(context.Context) sink.Evidence {
	if len(a.failed) == 1 && a.failsAlone(a.record(int(a.failed[0].index))) {
		return sink.Works
	}
	if len(a.failed) > 1 && a.worked { // they are halved whatever it finds
		return sink.Unknown
	}
	// A trigger may refuse a good row just because it has had it before, so that shows an outage only with more signs.
	samplesTell := !isRaised(a.cause) || hasOutageCode(a.cause) || a.goodStamp != a.table.stamp
	var others []record
	for range min(probeRows, a.count) {
		others = append(others, a.record(rand.IntN(a.count)))
	}
	latest, received := a.latestArrivals()
	others = append(others, latest...)
	rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] }) // since a timeout ends the loop
	down := false
	for i, r := range slices.Concat(a.samples, others) {
		values, err := a.table.valuesOf(r)
		if err != nil {
			continue
		}
		evidence, refusal := a.rehearse(values)
		if evidence == sink.Works {
			a.succeeded(r, a.table)
		}
		if evidence != sink.Unknown {
			return evidence
		}
		if hasCode(refusal, serverError(a.cause).Code) {
			down = down || i < len(a.samples) && samplesTell || max(a.count, received)+a.unproven >= outageRows
		}
		if timedOut(refusal) { // The others could each take as long, with no error in the status.
			break
		}
	}
	evidence := a.rehearseStored()
	if evidence == sink.Unknown && down && !a.worked {
		return sink.Down
	}
	return evidence
}

// rehearseStored tries some of the table's rows, if the user may read them.
func (a *attempt) rehearseStored() sink.Evidence {
	var stored [][][]byte
	query := "select " + a.table.columnList() + " from " + a.table.name() + " limit " + strconv.Itoa(probeRows)
	_, _, err := a.try(a.ctx, statement{sql: query, each: func(row [][]byte) {
		values := make([][]byte, len(row))
		for i := range row {
			values[i] = slices.Clone(row[i])
		}
		stored = append(stored, values)
	}})
	if err != nil {
		return sink.Down
	}
	for _, values := range stored {
		switch evidence, refusal := a.rehearse(values); {
		case evidence != sink.Unknown:
			return evidence
		case timedOut(refusal) && !a.worked:
			return sink.Down
		}
	}
	return sink.Unknown
}

// rehearse writes a row and undoes that. It returns the refusal if that shows nothing.
func (a *attempt) rehearse(values [][]byte) (_ sink.Evidence, refusal error) {
	evidence, refusal := a.rehearseOn(a.table, row{values: values})
	if evidence != sink.Works || len(a.table.key) == 0 || !a.maySpareUpdates() {
		return evidence, refusal
	}
	// The row may have been an update, which shows nothing about a suspect that is an insert.
	inserting := *a.table
	inserting.key, inserting.version = nil, ""
	_, refusal, err := a.dryRun(&inserting, a.failed[0])
	switch {
	case err != nil:
		return sink.Down, nil
	case meetsStored(refusal):
		return sink.Works, nil
	}
	return a.rehearseOn(&inserting, row{values: values})
}

// maySpareUpdates reports whether the cause may lie in what a trigger does only after an insert. One that runs after
// updates too may still have a branch for inserts, so it is believed only if it refuses a row on purpose.
func (a *attempt) maySpareUpdates() bool {
	inFunction := serverError(a.cause).Where != ""
	return inFunction && (a.table.reviewsInserts || a.table.reviews && !isRaised(a.cause))
}

// meetsStored reports whether an insert was refused for a unique value that the table has, and not within a trigger.
func meetsStored(refusal error) bool {
	return hasCode(refusal, uniqueViolation) && serverError(refusal).Where == ""
}

func (a *attempt) rehearseOn(t *table, good row) (_ sink.Evidence, refusal error) {
	affected, refusal, err := a.dryRun(t, good)
	met := len(t.key) == 0 && meetsStored(refusal)
	works := refusal == nil && t.proves(affected)
	// A row that meets itself in the table has passed all but the triggers that run once a statement has stored its rows.
	// Those are not at fault if the suspect fails before the server comes to that row.
	if met && t.reviews && len(a.failed) == 1 {
		_, first, firstErr := a.dryRun(t, a.failed[0], good)
		works, err = hasCode(first, serverError(a.cause).Code) && serverError(first).Routine == serverError(a.cause).Routine, firstErr
	}
	switch {
	case err != nil:
		return sink.Down, nil
	case works, met && !t.reviews:
		return sink.Works, nil
	}
	return sink.Unknown, refusal
}

// dryRun is out of key order, so it waits for no lock.
func (a *attempt) dryRun(t *table, rows ...row) (affected int64, refusal, err error) {
	end := a.savepoint()
	defer end(false)
	return a.try(a.ctx, statement{sql: "set local lock_timeout = 1"}, t.insert(rows))
}

// proves reports whether a write that succeeded has been past every trigger. One that skips all its rows has not.
func (t *table) proves(affected int64) bool {
	return affected > 0 || t.version == "" && (!t.onlyKeys() || !t.reviews)
}
