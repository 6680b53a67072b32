package e2e

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"strings"
	"testing"
)

// records returns what a file bolt has written to a folder.
func records[Record any](t *testing.T, dir string) (all []Record) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	check(t, err)
	for _, file := range files {
		for line := range strings.Lines(contents(file)) {
			var r Record
			if err := json.Unmarshal([]byte(line), &r); err != nil {
				t.Fatalf("%s has the line %q: %v", file, line, err)
			}
			all = append(all, r)
		}
	}
	return all
}

type total struct {
	Word  string
	Count int
}

// highestTotals returns each word's greatest running total, so one that ever overshot shows as wrong.
func highestTotals(t *testing.T, dir string) map[string]int {
	t.Helper()
	totals := map[string]int{}
	for _, r := range records[total](t, dir) {
		totals[r.Word] = max(totals[r.Word], r.Count)
	}
	return totals
}

// wantCounts compares counts with those of a plain loop over the text.
func wantCounts(t *testing.T, got map[string]int, text string) {
	t.Helper()
	want := map[string]int{}
	for word := range strings.FieldsSeq(text) {
		want[word]++
	}
	if maps.Equal(got, want) {
		return
	}
	for word, n := range want {
		if got[word] != n {
			t.Fatalf("%q was counted %d times, not %d; there are %d words, and should be %d", word, got[word], n, len(got), len(want))
		}
	}
	t.Fatalf("there are %d words, not %d", len(got), len(want))
}

// wantNumbers checks that a sequence's output has every number below count, and no other.
func wantNumbers(t *testing.T, dir string, count int) {
	t.Helper()
	seen := map[int]bool{}
	for _, r := range records[struct{ N int }](t, dir) {
		seen[r.N] = true
	}
	for n := range count {
		if !seen[n] {
			t.Fatalf("%d is lost; %d of %d numbers were written", n, len(seen), count)
		}
	}
	if len(seen) != count {
		t.Errorf("%d numbers were written, not %d", len(seen), count)
	}
}
