package watermark

import (
	"fmt"
	"maps"
	"testing"

	"pgregory.net/rapid"

	"github.com/galestream/gale/internal/state"
)

func TestARestoredSplitKeepsUpWithAnUnbrokenOneAndNeverPassesIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lag := rapid.Int64Range(0, 20).Draw(t, "lag")
		unbroken, restored := NewSplit(lag, state.Never), NewSplit(lag, state.Never)
		t.Repeat(map[string]func(*rapid.T){
			"record": func(t *rapid.T) {
				at := rapid.OneOf(rapid.Int64Range(0, 200), rapid.Int64Range(now, now+2*skew)).Draw(t, "time")
				unbroken.Observe(at, now)
				restored.Observe(at, now)
			},
			"rest": func(*rapid.T) {
				unbroken.MarkIdle(now)
				restored.MarkIdle(now)
			},
			"restore": func(*rapid.T) {
				saved := Save(maps.All(map[string]*Split{"": restored}), 1)
				restored = NewSplit(lag, state.Never)
				for _, old := range saved {
					restored.Resume(old)
				}
				unbroken.MarkActive()
			},
			"": func(t *rapid.T) {
				if got, want := restored.Mark(false, now), unbroken.Mark(false, now); got != want {
					t.Fatalf("got %+v, want %+v", got, want)
				}
			},
		})
	})
}

func TestWhatIsSavedIsBoundedAndHasTheSplitsFurthestAhead(t *testing.T) {
	splits := map[string]*Split{}
	for i := range int64(1024) {
		s := NewSplit(0, state.Never)
		s.Observe(i, now)
		if i%2 == 0 {
			s.MarkIdle(now)
		}
		splits[fmt.Sprint(i)] = s
	}
	saved := Save(maps.All(splits), 1)
	if len(saved) != MaxSaved+1 || saved[0].Name != "1023" || saved[MaxSaved].Name != "1022" {
		t.Fatalf("%d were saved, from %+v to %+v", len(saved), saved[0], saved[len(saved)-1])
	}
}
