package postgres

import (
	"bytes"
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// Only the server knows which keys are equal and which version is the greater, as for citext, an enum, or a numeric
// that the column rounds. So it ranks a transaction's keys and versions before any row is written.

// rememberedKeys bounds the keys that are kept in memory so that each is sent once.
const rememberedKeys = 1 << 15

// ranking is the keys and versions of some rows, as one array for each column.
type ranking struct {
	*table
	// columns are the key's, and then the version's.
	columns []int
	arrays  [][]byte
	items   int32
	known   map[string]int32
	seed    maphash.Seed
	// item and texts are scratch.
	item, texts []byte
}

func newRanking(t *table) *ranking {
	r := &ranking{table: t, columns: slices.Clone(t.key), known: map[string]int32{}, seed: maphash.MakeSeed(), texts: []byte{}}
	if t.version != "" {
		r.columns = append(r.columns, slices.Index(t.columns, t.version))
	}
	for range r.columns {
		r.arrays = append(r.arrays, []byte("{"))
	}
	return r
}

// add sets an entry's hashes, and sets its key to its place in the arrays. A key with a null, which equals no other,
// gets a negative number of its own.
func (r *ranking) add(e *entry, tuple topology.Tuple) (err error) {
	r.item, r.texts = r.item[:0], r.texts[:0]
	ends := make([]int, 0, 8)
	for n, column := range r.columns {
		text, err := r.value(&r.texts, tuple, column)
		if err != nil {
			return err
		}
		if text == nil && n < len(r.key) && !r.nullsEqual {
			e.key = -1<<31 + e.index
			return nil
		}
		r.item = appendElement(r.item, text)
		ends = append(ends, len(r.item))
	}
	e.spelling = uint32(maphash.Bytes(r.seed, r.item[:ends[len(r.key)-1]]))
	var links []byte
	for column := range r.types {
		if r.types[column].linked && !slices.Contains(r.key, column) {
			text, _ := r.value(&r.texts, tuple, column) // the row is refused if it is written
			links = appendElement(links, text)
		}
	}
	if links != nil {
		e.links = uint32(maphash.Bytes(r.seed, links))
	}
	if place, ok := r.known[string(r.item)]; ok {
		e.key = place
		return nil
	}
	if len(r.known) < rememberedKeys {
		r.known[string(r.item)] = r.items
	}
	e.key = r.items
	r.items++
	start := 0
	for n, end := range ends {
		r.arrays[n] = append(r.arrays[n], r.item[start:end]...)
		start = end
	}
	return nil
}

func appendElement(array, text []byte) []byte {
	if text == nil {
		return append(array, "NULL,"...)
	}
	return append(appendQuoted(array, text), ',')
}

// query returns a statement whose result has the place of each item from 1, and the ranks of its key and version.
func (r *ranking) query() statement {
	var s statement
	var lists, names, values []string
	for n, column := range r.columns {
		c, array := r.types[column], append(bytes.TrimSuffix(r.arrays[n], []byte(",")), '}')
		s.parameters, s.types = append(s.parameters, array), append(s.types, c.hiddenList)
		name := fmt.Sprint("c", n)
		list, value := fmt.Sprintf("$%d::text[]", n+1), c.fromText(name)
		if c.hiddenList != 0 {
			list, value = fmt.Sprint("$", n+1), name
		}
		if c.collation != "" {
			value += " collate " + c.collation
		}
		lists, names, values = append(lists, list), append(names, name), append(values, value)
	}
	// The offset has each value read even if there is nothing to compare it with.
	s.sql = fmt.Sprintf(`select place, dense_rank() over (order by %s), dense_rank() over (order by %s%s)
		from (select place, %s from unnest(%s) with ordinality item(%[6]s, place) offset 0) item(place, %[6]s)`,
		strings.Join(names[:len(r.key)], ","), strings.Join(names, ","), strings.Repeat(" nulls first", len(names)-len(r.key)),
		strings.Join(values, ","), strings.Join(lists, ","), strings.Join(names, ","))
	return s
}

// rank fills in the entries. It leaves out those whose key or version does not fit its column.
func (a *attempt) rank(entries []entry) (ranked []entry, refused map[int]error, err error) {
	refused = map[int]error{}
	if len(entries) == 1 {
		return entries, refused, nil
	}
	refusal, err := a.tryRank(entries, refused)
	if refusal != nil {
		err = a.refuseUnreadable(entries, refused)
		if err == nil {
			refusal, err = a.tryRank(entries, refused)
		}
		if err == nil {
			err = refusal
		}
	}
	return slices.DeleteFunc(entries, func(e entry) bool { return refused[int(e.index)] != nil }), refused, err
}

// tryRank passes over the entries that are refused, and adds those that Gale cannot convert.
func (a *attempt) tryRank(entries []entry, refused map[int]error) (refusal, err error) {
	r := newRanking(a.table)
	for i := range entries {
		e := &entries[i]
		e.key = -1
		if refused[int(e.index)] != nil {
			continue
		}
		tuple, err := a.table.records.unpack(a.record(int(e.index)))
		if err != nil {
			return nil, err
		}
		if err := r.add(e, tuple); err != nil {
			refused[int(e.index)] = err
		}
	}
	if r.items == 0 {
		return nil, nil
	}
	ranks := make([][2]int32, r.items)
	query := r.query()
	query.each = func(row [][]byte) { ranks[toInt(row[0])-1] = [2]int32{int32(toInt(row[1])), int32(toInt(row[2]))} }
	// This statement cannot be halved, so only a silent connection ends it.
	_, refusal, err = a.try(a.ctx, setTimeout(0), query, setTimeout(a.timeout))
	if refusal != nil && (classify(refusal) == outage || hasCode(refusal, queryCanceled)) {
		return nil, refusal
	}
	for i, e := range entries {
		if e.key >= 0 {
			entries[i].key, entries[i].version = ranks[e.key][0], ranks[e.key][1]
		}
	}
	return refusal, err
}

// refuseUnreadable finds the rows that the server cannot rank, unless the fault is not in any value.
func (a *attempt) refuseUnreadable(entries []entry, refused map[int]error) error {
	if _, _, err := a.exchange(a.ctx, newRanking(a.table).query()); err != nil {
		return err
	}
	// The task's own policy would take these tries for proof that the table works.
	policy := sink.Policy{Now: a.policy.Now, Atomic: true}
	for some := range slices.Chunk(entries, sink.DatabaseBatch.Tuples) {
		batch := sink.Batch[entry]{Records: some}
		err := batch.Write(a.ctx, &policy, func(_ context.Context, tuples []int) error {
			refusal, err := a.tryRank(some[tuples[0]:][:len(tuples)], refused)
			if refusal != nil {
				return topology.BadRecord(detailed(refusal))
			}
			return err
		})
		if err != nil {
			return err
		}
		for i, cause := range batch.Failed {
			refused[int(some[i].index)] = cause
		}
	}
	return nil
}
