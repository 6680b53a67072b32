package window_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/join"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func TestEverySpellingOfATimeIsInOneWindowOfDays(t *testing.T) {
	var week window.Bolt
	must(t, json.Unmarshal([]byte(`{"size": "7d", "time": "ts"}`), &week))
	d := bolttest.Open(t, week, keyed)
	spellings := []any{"2025-03-01 09:00:00", "2025-03-01 09:00:00+00", "2025-03-01t09:00:00z", "2025-03-01T10:00:00.000+0100", "1740819600000", 1740819600000, nine(0, 2)}
	for _, ts := range spellings {
		must(t, d.Feed("a", ts, nil).Err())
	}
	must(t, d.Finish())
	thursday := time.Date(2025, time.February, 27, 0, 0, 0, 0, time.UTC)
	bolttest.Same(t, "results", jobtest.Values(d.Take()), [][]any{{"a", thursday, thursday.AddDate(0, 0, 7), len(spellings)}})
}

func TestAValueThatIsNoTimeIsADeadLetterAtOnce(t *testing.T) {
	bad := map[any]string{1740819600: "1740819600 looks like seconds", "soon": `"soon" is not a time`, nil: "nil is not a time", true: "true is not a time"}
	minute := topology.Duration(time.Minute)
	// At most once has no dead letters, and at least once no state.
	for guarantee, letters := range map[topology.Guarantee]int{topology.ExactlyOnce: len(bad), topology.AtMostOnce: 0} {
		for name, bolt := range map[string]topology.BoltType{
			"tumbling": window.Bolt{Span: tens}, "session": window.Bolt{Span: window.Session(time.Minute).By("ts")},
			"counted": window.Bolt{Span: window.Counted(2, 2).By("ts")}, "join": join.Bolt{Size: minute, Time: "ts"},
		} {
			t.Run(name+" "+string(guarantee), func(t *testing.T) {
				t.Parallel()
				b := topology.New("times")
				b.Config.Guarantee = guarantee
				feeds := []jobtest.Feed{{Spout: "in", Tuples: [][]any{{"a", 1, 1}}}, {Spout: "more"}}
				for ts := range bad {
					feeds[0].Tuples = append(feeds[0].Tuples, []any{"a", 1, ts})
				}
				for _, id := range []string{"in", "more"} {
					b.Spout(id, nil).Fields("key", "seen", "ts").EventTime(topology.EventTime{Field: "seen"})
				}
				b.UseBolt("bolt", bolt).ByFields("in", "key").ByFields("more", "key")
				result, err := jobtest.Complete(t.Context(), b, feeds...)
				must(t, err)
				if failed := result.Counts["bolt"].Failed; int(failed) != len(bad) || result.Dead != letters {
					t.Errorf("%d failures made %d dead letters, want %d and %d", failed, result.Dead, len(bad), letters)
				}
				for _, want := range bad {
					if !strings.Contains(strings.Join(result.Errors, "\n"), `field "ts": `+want) {
						t.Errorf("the errors %q lack %s", result.Errors, want)
					}
				}
			})
		}
	}
}
