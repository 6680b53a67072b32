package workload

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestCheckFindsAnyDifference(t *testing.T) {
	const a, b = `{"end":"09:00:10Z","n":1}`, `{"end":"09:00:20Z","n":2}`
	want := NewRows([]string{a, b, b})
	for name, c := range map[string]struct {
		files map[string][]string
		ok    bool
	}{
		"in other files and another order": {map[string][]string{"0": {b}, "1": {b, a}, ".hidden": {a}}, true},
		"with no zone":                     {map[string][]string{"0": {withoutZones(a), b, b}}, true},
		"no files":                         {nil, false},
		"a row is missing":                 {map[string][]string{"0": {b, b}}, false},
		"a row is repeated":                {map[string][]string{"0": {a, b, b}, "1": {a}}, false},
		"one row for another":              {map[string][]string{"0": {a, a, b}}, false},
		"a wrong value":                    {map[string][]string{"0": {strings.Replace(a, ":1}", ":3}", 1), b, b}}, false},
	} {
		dir := t.TempDir()
		for file, lines := range c.files {
			if err := WriteLines(filepath.Join(dir, file), slices.Values(lines)); err != nil {
				t.Fatal(err)
			}
		}
		if err := want.Check(dir); (err == nil) != c.ok {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTheSeedDecidesTheEvents(t *testing.T) {
	events := func(seed uint64) []event {
		return slices.Collect(Shape{Events: 100, Keys: 10, Rate: 10, Skew: 1.1, Seed: seed}.all)
	}
	first := events(1)
	if !slices.Equal(first, events(1)) || slices.Equal(first, events(2)) {
		t.Error("they must be the same for one seed, and differ for another")
	}
}

func TestAFifthOfTheJoinsRowsMatch(t *testing.T) {
	s := Shape{Events: 20_000, Keys: 100, Rate: 500, Seed: 1}
	if share := float64(len(joined(s))) / float64(s.Events/2); share < 0.18 || share > 0.22 {
		t.Errorf("%.3f of them match", share)
	}
}

func TestLargeStateHasItsSizeAndRepeatsItsKeys(t *testing.T) {
	const size = 1 << 20
	dir := t.TempDir()
	rows, err := WriteLargeState(dir, size, 1)
	if err != nil {
		t.Fatal(err)
	}
	if share := float64(len(rows)*(longKey+8)) / size; share < 0.99 || share > 1.01 {
		t.Errorf("the state is %.3f of its size", share)
	}
	half, err := os.ReadFile(filepath.Join(dir, "keys", "0"))
	if records := 2 * strings.Count(string(half), "\n"); err != nil || records < passes*len(rows) {
		t.Errorf("there are %d records for %d keys: %v", records, len(rows), err)
	}
}
