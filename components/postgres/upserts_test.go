package postgres

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// SetFallback shortens the statement_timeout that an exactly-once bolt sets if the server has none.
func SetFallback(bolt any, d time.Duration) { bolt.(*publisher).rows.fallback = d }

// modelRow has a version of 0 for null, and an email of 0 for none. No two stored rows may have the same email.
type modelRow struct {
	entry
	email uint32
	bad   bool
}

var errCheck, errTaken = errors.New("a check fails"), errors.New("the email is taken")

// modelTable applies rows as the server does.
type modelTable struct {
	rows     []modelRow
	onlyKeys bool
	stored   map[int32]modelRow
	// written has the rows that were sent and not undone, and sent counts the others too.
	written []entry
	sent    int
}

func (m *modelTable) apply(rows []entry) (map[int]error, error) {
	refused := map[int]error{}
	m.written = append(m.written, rows...)
	m.sent += len(rows)
	for _, e := range rows {
		if err := m.upsert(m.rows[e.index]); err != nil {
			refused[int(e.index)] = err
		}
	}
	return refused, nil
}

func (m *modelTable) upsert(r modelRow) error {
	old, exists := m.stored[r.key]
	switch {
	case r.bad:
		return errCheck
	case exists && (m.onlyKeys || old.version > r.version):
		return nil
	case exists:
		r.spelling = old.spelling
	}
	for key, other := range m.stored {
		if r.email == 0 {
			break
		} else if key != r.key && other.email == r.email {
			return errTaken
		}
	}
	m.stored[r.key] = r
	return nil
}

func (m *modelTable) savepoint() func(bool) {
	stored, written := maps.Clone(m.stored), len(m.written)
	return func(keep bool) {
		if !keep {
			m.stored, m.written = stored, m.written[:written]
		}
	}
}

func (*modelTable) dependsOnOrder(cause error) bool { return errors.Is(cause, errTaken) }

// bothWays writes rows with upserts and one by one, to tables that already have the first few.
func bothWays(rows []modelRow, stored int, u upserts) (got, want *modelTable, refused, wantRefused map[int]error) {
	var entries []entry
	for i := range rows {
		rows[i].index, rows[i].links = int32(i), rows[i].email
		entries = append(entries, rows[i].entry)
	}
	want = &modelTable{rows: rows, onlyKeys: u.onlyKeys, stored: map[int32]modelRow{}}
	_, _ = want.apply(entries[:stored])
	got = &modelTable{rows: rows, onlyKeys: u.onlyKeys, stored: maps.Clone(want.stored)}
	wantRefused, _ = want.apply(entries[stored:])
	u.destination = got
	refused, _ = u.write(entries[stored:])
	return got, want, refused, wantRefused
}

func drawRows(t *rapid.T, versions, emails int) []modelRow {
	bad := rapid.IntRange(0, 9).Draw(t, "bad rows in ten")
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) modelRow {
		draw := func(name string, most int) int { return rapid.IntRange(0, most).Draw(t, name) }
		e := entry{key: int32(draw("key", 3)), version: int32(draw("version", versions)), spelling: uint32(draw("spelling", 1))}
		return modelRow{e, uint32(draw("email", emails)), draw("bad", 9) >= 10-bad}
	}), 1, 40).Draw(t, "rows")
}

func TestUpsertsEqualWritingOneByOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := drawRows(t, rapid.IntRange(0, 4).Draw(t, "versions"), 0)
		u := upserts{onlyKeys: rapid.Bool().Draw(t, "only keys"), keepOrder: rapid.Bool().Draw(t, "keep order")}
		got, want, refused, wantRefused := bothWays(rows, rapid.IntRange(0, len(rows)).Draw(t, "stored"), u)
		if !maps.Equal(got.stored, want.stored) {
			t.Fatalf("the table has %v, not %v", got.stored, want.stored)
		}
		for i := range refused {
			if wantRefused[i] == nil {
				t.Fatalf("the good row %d is refused", i)
			}
		}
		for i := range wantRefused {
			replaced, exists := want.stored[rows[i].key]
			if refused[i] == nil && (!exists || !u.onlyKeys && winnerFirst(rows[i].entry, replaced.entry) < 0) {
				t.Fatalf("the bad row %d would have won, and is no dead letter", i)
			}
		}
		if !u.keepOrder && !slices.IsSortedFunc(got.written, byKey) {
			t.Fatalf("the rows are not in key order: %v", got.written)
		}
	})
}

// Winners that all fit together are taken, even if one of them would have met a value that was given up later.
func TestRowsThatConflictAreWrittenAsTheyArrived(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := drawRows(t, 0, 4)
		got, want, refused, wantRefused := bothWays(rows, rapid.IntRange(0, len(rows)).Draw(t, "stored"), upserts{})
		conflicts := func(refused map[int]error) bool {
			return slices.Contains(slices.Collect(maps.Values(refused)), errTaken)
		}
		if (conflicts(refused) || !conflicts(wantRefused)) && !maps.Equal(got.stored, want.stored) {
			t.Fatalf("the table has %v, not %v", got.stored, want.stored)
		}
		for i := range refused {
			if wantRefused[i] == nil {
				t.Fatalf("the good row %d is refused", i)
			}
		}
	})
}

func TestTheRowsSentDoNotGrowWithTheRowsOfAKey(t *testing.T) {
	for name, c := range map[string]struct {
		row  func(i int) modelRow
		most int
	}{
		"one key":      {func(int) modelRow { return modelRow{} }, 1},
		"many keys":    {func(i int) modelRow { return modelRow{entry: entry{key: int32(i % 2500)}} }, 2500},
		"spellings":    {func(i int) modelRow { return modelRow{entry: entry{spelling: uint32(i)}} }, 2},
		"bad winners":  {func(i int) modelRow { return modelRow{bad: i >= 19_990} }, 31},
		"one conflict": {func(i int) modelRow { return modelRow{entry: entry{key: int32(i / 19_999)}, email: 1} }, 5},
	} {
		var rows []modelRow
		for i := range 20_000 {
			rows = append(rows, c.row(i))
		}
		if got, want, _, _ := bothWays(rows, 0, upserts{}); got.sent > c.most || !maps.Equal(got.stored, want.stored) {
			t.Errorf("%s: it sent %d rows, and the table has %d of %d", name, got.sent, len(got.stored), len(want.stored))
		}
	}
}
