package record

import (
	"strings"
	"testing"
)

func TestReadingARecordAllocatesNothing(t *testing.T) {
	const object = `{"at":"2025-03-01T09:00:00+02:00","price":19.99,"note":"at"}`
	for format, text := range map[string]string{
		CSV:   "at,price,note\n" + strings.Repeat("2025-03-01T09:00:00+02:00,19.99,at\n", 200),
		JSONL: strings.Repeat(object+"\n", 200),
		JSON:  "[" + strings.Repeat(object+",", 200),
	} {
		r, err := NewReader(nil, Format{Name: format, Fields: []string{"at", "price", "note"}, Types: map[string]string{"at": "time", "price": "decimal"}, Nulls: []string{"NA"}})
		if err == nil {
			err = r.Begin(strings.NewReader(text))
		}
		if err != nil {
			t.Fatal(err)
		}
		allocs := testing.AllocsPerRun(100, func() {
			if err := r.Next(); err != nil || r.Bad() {
				t.Fatal(err, r.problem)
			}
		})
		if allocs > 0 {
			t.Errorf("%s allocates %v times for a record", format, allocs)
		}
	}
}
