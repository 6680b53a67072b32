package postgres

import (
	"fmt"
	"slices"
)

// insertNew writes all of some rows or none. Without a key, it leaves out those that the table has already, value for
// value. They come from a replay, or from a commit whose reply was lost, and are no fault of the record's.
func (a *attempt) insertNew(rows []row) (refusal, err error) {
	for {
		if len(a.repeats) > 0 {
			rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return a.repeats[r.index] })
		}
		if len(rows) == 0 {
			return nil, nil
		}
		affected, refusal, err := a.tryInsert(a.ctx, rows)
		a.worked = a.worked || refusal == nil && a.table.proves(affected)
		if !hasCode(refusal, uniqueViolation) || len(a.table.key) > 0 {
			return refusal, err
		}
		if class, err := a.judgeConstraint(refusal); err != nil || class == badTable {
			return refusal, err // a sequence that is behind makes no row a repeat
		}
		before := len(a.repeats)
		unreadable, err := a.findRepeats(rows)
		switch {
		case err != nil:
			return nil, err
		case len(a.repeats) > before:
			continue
		case hasCode(unreadable, noPrivilege) && a.couldRead:
			return nil, unreadable
		case hasCode(unreadable, noPrivilege):
			return fmt.Errorf("%w; it may be a repeat, which is skipped if the user has the SELECT privilege", refusal), nil
		case len(rows) == 1 && unreadable != nil && (classify(unreadable) == outage || hasCode(unreadable, queryCanceled)):
			return unreadable, nil
		}
		return refusal, nil
	}
}

// findRepeats adds to repeats. A row with no unique key may rightly be in the table twice, so it counts only if the
// server has refused it on its own.
func (a *attempt) findRepeats(rows []row) (refusal, err error) {
	var lookUps []statement
	for _, r := range rows {
		if len(rows) == 1 || a.table.hasKey(r) {
			s := a.table.lookUp(r)
			s.each = func([][]byte) { a.repeats[r.index] = true }
			lookUps = append(lookUps, s)
		}
	}
	_, refusal, err = a.try(a.ctx, lookUps...)
	return refusal, err
}
