package presence_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/components/internal/presence"
	"github.com/galestream/gale/topology"
)

// notes is a task that keeps its last note.
type notes struct {
	topology.Task
	last  topology.Presence
	count int
}

func (n *notes) NoteField(_ string, p topology.Presence) { n.last, n.count = p, n.count+1 }

func TestTheNearestKeyIsTheOneThatWasProbablyMeant(t *testing.T) {
	for _, c := range []struct {
		field, keys, want string
		misspelled        bool
	}{
		{"amout", "country amount about_us", "amount", true},
		{"Country", "county country", "country", true},
		{"userId", "users user_id", "user_id", true},
		{"ID", "ip id", "id", true},
		{"straße", "STRASSE state", "STRASSE", true},
		{"usr.id", "shop.id user.id", "user.id", true},
		{"amuont", "amount", "amount", true},
		{"note", "name", "name", false},
		{"date", "data", "data", false},
		{"min_price", "max_price", "max_price", false},
		{"address2", "address1", "address1", false},
		{"address2", "address", "address", false},
		{"id", "ip name", "ip", false},
		{"name", "game user.name", "user.name", false},
		{"data.amount", "date amount", "amount", false},
		{"user", "ts id user_name", "user_name", false},
		{"error", "level message", "level", false},
		{"lon", "lat lng", "lng", false},
		{"lap", "lat", "lat", false},
		{"long", strings.Repeat("long", presence.MaxKey), "", false},
	} {
		keys := strings.Fields(c.keys)
		for range 2 {
			var task notes
			tracker := presence.NewTracker(&task, []string{"lat", c.field})
			tracker.Found(0)
			tracker.Search(slices.Values(keys), 0)
			if p := task.last; p.Found || p.Nearest != c.want || p.Misspelled != c.misspelled {
				t.Errorf("%s among %.40q gave %+v; want %s", c.field, keys, p, c.want)
			}
			slices.Reverse(keys)
		}
	}
}

func TestNothingIsDoneOnceEveryFieldIsFound(t *testing.T) {
	var task notes
	tracker := presence.NewTracker(&task, []string{"a"})
	for range 3 {
		tracker.Found(0)
		if tracker.Due() || task.count != 1 || !task.last.Found {
			t.Fatalf("after %d notes, the last is %+v", task.count, task.last)
		}
	}
}

func TestTheFirstRecordsAndASampleOfTheRestAreSearched(t *testing.T) {
	tracker := presence.NewTracker(&notes{}, []string{"amout"})
	keys := slices.Values([]string{"user_id", "country", "amount", "event_time"})
	searched := func(records int) (n int) {
		for range records {
			if tracker.Due() {
				tracker.Search(keys, 150)
				n++
			}
		}
		return n
	}
	first := searched(1000)
	searched(100_000)
	if later := searched(100_000); first != 1000 || later == 0 || later > 500 {
		t.Errorf("%d of the first 1,000 were searched, and %d of a later 100,000", first, later)
	}
}

func TestARecordWithEndlessKeysIsSearchedOnlyInPart(t *testing.T) {
	tracker := presence.NewTracker(&notes{}, []string{strings.Repeat("a", 10_000)})
	tracker.Search(func(yield func(string) bool) {
		for i := 0; yield(fmt.Sprint("key", i)); i++ {
			if i > 100_000 {
				t.Fatal("the search goes on")
			}
		}
	}, 0)
	if tracker.Due() {
		t.Error("the next record is searched too")
	}
}
