package state_test

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
)

// FuzzRestoredLists opens any record as a chunk of a list in a pane, as an edited savepoint would have it.
func FuzzRestoredLists(f *testing.F) {
	f.Add([]byte("\x05"), []byte("\x93\x00\xa1a\xa1b"))
	f.Add([]byte("\x05\x02"), []byte("\x92\x02\xa1a"))
	f.Add([]byte("\x05"), []byte("\x92\x02\xa1a"))
	f.Fuzz(func(t *testing.T, sub, value []byte) {
		key := keyOf(nil, 1)
		s := state.NewStore(&host.Stream{}, 0, 1, func(table string) iter.Seq[state.Record] {
			if table != "t" {
				return nothing(table)
			}
			return slices.Values([]state.Record{{Key: key, Sub: sub, Value: value}})
		})
		schedule := must(state.NewSchedule(s, "w", true, func(pane, after int64) (int64, int64, bool) { return pane, pane + 1, pane >= after }, nil))
		panes, err := state.NewPanes[struct{}](schedule, "t", must(state.ListOptions[string]()))
		if err != nil {
			return
		}
		defer func() {
			if cause := recover(); cause != nil && !strings.Contains(fmt.Sprint(cause.(host.Misuse).Err), "are missing") {
				t.Fatal(cause)
			}
		}()
		lists, last := state.ListsIn(panes.Open(5)), ""
		var items state.Items[string]
		lists.Append(key, []byte("\xa3new"))
		lists.Each(key, func(item []byte) bool {
			last = must(items.Decode(item))
			return true
		})
		if last != "new" {
			t.Fatalf("the list ends with %q", last)
		}
	})
}
