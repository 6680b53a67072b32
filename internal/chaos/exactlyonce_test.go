package chaos

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAnOutputFolderNoticesWhatVanishesOrChanges(t *testing.T) {
	const first, second, third = `{"n":1}` + "\n", `{"n":2}` + "\n", `{"n":3}` + "\n"
	for name, c := range map[string]struct{ then, want string }{
		"a longer copy":    {first + second + third, ""},
		"a shorter copy":   {first, "vanished or changed"},
		"another line":     {first + third, "vanished or changed"},
		"another, longer":  {first + third + second, "vanished or changed"},
		"part of a line":   {first + second + `{"n"`, "part of a line"},
		"no file any more": {"", "has vanished"},
	} {
		s, now := newOutputFolder(t.TempDir()), time.Now()
		path := filepath.Join(s.dir, "a.jsonl")
		var got []int64
		show := func(content string, at time.Time) error {
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil || os.Chtimes(path, at, at) != nil || content == "" && os.Remove(path) != nil {
				t.Fatal("cannot change the file", err)
			}
			return s.read(at, false, func(l line) error { got = append(got, l.N); return nil })
		}
		if err := show(first+second, now); err != nil {
			t.Fatal(err)
		}
		err := show(c.then, now.Add(time.Hour))
		if c.want == "" && (err != nil || !slices.Equal(got, []int64{1, 2, 3})) || c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v and %v", name, got, err)
		}
	}
}

func TestTheTotalsCheckTellsRightFromWrong(t *testing.T) {
	// Of five records, key 0 has 0 and 1, the first cold key has 2 and 3, and key 1 has 4.
	a, b, c := line{Key: 0, Count: 2, Sum: 1}, line{Key: hotKeys, Count: 2, Sum: 5}, line{Key: 1, Count: 1, Sum: 4}
	for want, test := range map[string]struct {
		totals []line
		// counted is the sum of the counts that key 0's records carried.
		counted int64
	}{
		"":                             {[]line{c, a, b}, 1 + 2},
		"key 1 has no total":           {[]line{a, b}, 1 + 2},
		"key 1 has an extra total":     {[]line{a, b, c, c}, 1 + 2},
		"key 0 has 3 records":          {[]line{{Key: 0, Count: 3, Sum: 1}, b, c}, 1 + 2},
		"2 records that sum to 2":      {[]line{{Key: 0, Count: 2, Sum: 2}, b, c}, 1 + 2},
		"were not counted from 1 to 2": {[]line{a, b, c}, 1 + 1},
	} {
		err := (&audit{counts: map[int64]int64{0: test.counted, hotKeys: 3, 1: 1}}).checkTotals(5, test.totals)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
