package bounded

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAnyProgressResumesAndOneInOrderKeepsTheFirstForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var saved, resumed split
		for _, progress := range rapid.SliceOfN(rapid.Int64Range(-2, 2), 1, 8).Draw(t, "pieces") {
			saved.pieces = append(saved.pieces, &piece{done: progress < 0, offset: max(progress, 0)})
			resumed.pieces = append(resumed.pieces, new(piece))
		}
		if !resumed.resume(saved.position()) || !slices.EqualFunc(saved.pieces, resumed.pieces, func(a, b *piece) bool { return *a == *b }) {
			t.Fatalf("%q resumed as %q", saved.position(), resumed.position())
		}
	})
	if got := (&split{pieces: []*piece{{done: true}, {offset: 7}, {}}}).position(); got != "1:7" {
		t.Errorf("got %q", got)
	}
}

func FuzzResume(f *testing.F) {
	for _, position := range []string{"done", "1:7", "v2 0-1 2:5", "v2 2-1", "v2 0-3", "-1:0"} {
		f.Add(position)
	}
	f.Fuzz(func(t *testing.T, position string) {
		s, again := split{pieces: []*piece{{}, {}, {}}}, split{pieces: []*piece{{}, {}, {}}}
		if s.resume(position) && (!again.resume(s.position()) || again.position() != s.position()) {
			t.Errorf("%q became %q, and then %q", position, s.position(), again.position())
		}
	})
}

func TestStripesCoverEachFileAndTakeAllTasksThroughItTogether(t *testing.T) {
	list := inputList{inputs: []input{{Size: 100<<20 + 3}, {Size: 5}, {Size: 1 << 20, Whole: true}, {Size: 70 << 20}}, division: division{striped: true}}
	splits := divide("id", list)
	for _, pieces := range unfinished(list, splits) {
		var covered int64
		for _, p := range pieces {
			if p.from != covered {
				t.Fatalf("a piece starts at %d, and not %d", p.from, covered)
			}
			covered = p.to
		}
		if covered != pieces[0].Size {
			t.Fatalf("%d of %d bytes are covered", covered, pieces[0].Size)
		}
	}
	for tasks := 2; tasks <= 16; tasks++ {
		var reached int64
		for _, p := range unfinished(list, splits[:splitCount/tasks])[0] {
			if gap := p.from - reached; gap > int64(3*tasks*stripeSize) {
				t.Fatalf("the first of %d tasks skips %d bytes", tasks, gap)
			}
			reached = p.to
		}
	}
}
