package postgres

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/galestream/gale/components/internal/sink"
)

// Until a transaction ends, the server keeps every version of a row that it has updated, and each update goes through
// them all. So upserts write only the rows that decide what the table holds in the end. This file chooses those.

// entry is what is known of a row before it is written.
type entry struct {
	// index is the row's number, in the order of arrival.
	index int32
	// key and version compare as the server compares those columns. A null version is the lowest.
	key, version int32
	// spelling is a hash of the key's text, which can differ for equal keys, such as 1.5 and 1.50. links is a hash of
	// the other columns that a constraint compares with those of other rows. Only the rows of one key are compared.
	spelling, links uint32
}

func byArrival(a, b entry) int { return cmp.Compare(a.index, b.index) }

func byKey(a, b entry) int { return cmp.Or(cmp.Compare(a.key, b.key), byArrival(a, b)) }

// winnerFirst orders the rows of one key.
func winnerFirst(a, b entry) int { return cmp.Or(cmp.Compare(b.version, a.version), byArrival(b, a)) }

// destination is a transaction, as upserts need it.
type destination interface {
	// apply writes rows in order, and returns the causes of those that it left out, by their indexes.
	apply(rows []entry) (refused map[int]error, err error)
	// savepoint returns a function that keeps or undoes what has been written since.
	savepoint() (end func(keep bool))
	// dependsOnOrder reports whether a row may have been refused for what other rows did before it.
	dependsOnOrder(cause error) bool
}

// upserts leave a table as if its rows had been written one by one.
type upserts struct {
	destination
	// onlyKeys says that there is no column to update, so that a key's first row wins.
	onlyKeys bool
	// keepOrder has the winners written in the order of arrival.
	keepOrder bool
	refused   map[int]error
}

var errOrder = errors.New("the order of the rows matters")

// write returns the causes of the refused rows. A row that another replaces is usually not tried, and so not refused.
func (u upserts) write(rows []entry) (refused map[int]error, err error) {
	u.refused = map[int]error{}
	slices.SortFunc(rows, byKey)
	end := u.savepoint()
	err = u.writeWinners(rows)
	end(err == nil)
	if errors.Is(err, errOrder) {
		clear(u.refused)
		err = u.writeHistory(rows)
	}
	return u.refused, err
}

// writeWinners goes by key, so that transactions take their locks in the same order, and cannot deadlock.
func (u upserts) writeWinners(rows []entry) error {
	order := byKey
	if u.keepOrder {
		order = byArrival
	}
	var searches []search
	for key := range stretches(rows, func(e entry) int32 { return e.key }) {
		// An update keeps the key as the first row spelled it.
		respelled := slices.ContainsFunc(key, func(e entry) bool { return e.spelling != key[0].spelling })
		searches = u.appendSearches(searches, key, respelled)
		if len(searches) >= sink.DatabaseBatch.Tuples && !u.keepOrder {
			if err := u.settle(searches, order, u.dependsOnOrder); err != nil {
				return err
			}
			searches = searches[:0]
		}
	}
	return u.settle(searches, order, u.dependsOnOrder)
}

// writeHistory is for rows that depend on each other, as when one key gives up a unique value and another takes it.
// In the order of arrival, it writes each row that changes a key's links, and the winner among those that keep them.
func (u upserts) writeHistory(rows []entry) error {
	var searches []search
	for key := range stretches(rows, func(e entry) int32 { return e.key }) {
		for same := range stretches(key, func(e entry) uint32 { return e.links }) {
			searches = u.appendSearches(searches, same, true)
		}
	}
	return u.settle(searches, byArrival, func(error) bool { return false })
}

// search looks for the first of its candidates that the server takes. The first n are written.
type search struct {
	candidates []entry
	n          int
}

// appendSearches adds the search for the winner among rows, which are in the order of arrival. With first, it also adds
// that for the first good row.
func (u upserts) appendSearches(searches []search, rows []entry, first bool) []search {
	if u.onlyKeys || len(rows) == 1 {
		return append(searches, search{rows, 1})
	}
	if first {
		searches = append(searches, search{rows, 1})
	}
	ranked := slices.Clone(rows)
	slices.SortFunc(ranked, winnerFirst)
	return append(searches, search{ranked, 1})
}

// settle writes the candidates of some searches. If all of a search's are refused, it undoes everything and starts
// again with twice as many of those, since to add rows later would break the order.
func (u upserts) settle(searches []search, order func(a, b entry) int, givesUp func(cause error) bool) error {
	for widened := len(searches) > 0; widened; {
		rows := make([]entry, 0, len(searches))
		for _, s := range searches {
			rows = append(rows, s.candidates[:s.n]...)
		}
		slices.SortFunc(rows, order)
		end := u.savepoint()
		refused, err := u.apply(slices.Compact(rows))
		if err == nil && slices.ContainsFunc(slices.Collect(maps.Values(refused)), givesUp) {
			err = errOrder
		}
		if err != nil {
			end(false)
			return err
		}
		widened = false
		for i, s := range searches {
			found := slices.ContainsFunc(s.candidates[:s.n], func(e entry) bool { return refused[int(e.index)] == nil })
			if !found && s.n < len(s.candidates) {
				searches[i].n = min(2*s.n, len(s.candidates))
				widened = true
			}
		}
		end(!widened)
		if !widened {
			maps.Copy(u.refused, refused)
		}
	}
	return nil
}

// stretches yields each run of rows that are equal in some respect.
func stretches[T comparable](rows []entry, respect func(entry) T) iter.Seq[[]entry] {
	return func(yield func([]entry) bool) {
		start := 0
		for i := 1; i <= len(rows); i++ {
			if i < len(rows) && respect(rows[i]) == respect(rows[start]) {
				continue
			}
			if !yield(rows[start:i]) {
				return
			}
			start = i
		}
	}
}
