package checkpoint

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/metrics"
)

func part(id uint64, worker int, emitted uint64) Message {
	return Message{Kind: Stored, ID: id, Worker: worker, Part: &control.Commit{Checkpoint: manifest.Checkpoint{
		Shards: []manifest.Shard{{}}, Counts: metrics.Totals{"in": {Emitted: emitted}},
	}}}
}

func TestACheckpointIsCommittedOnlyWithAPartFromEveryWorker(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now, workers := time.Unix(0, 0), rapid.IntRange(1, 3).Draw(t, "workers")
		c := NewCoordinator(7, workers, time.Second, now)
		id, open, overdue := uint64(7), false, false
		parts, durable := map[int]uint64{}, ""
		t.Repeat(map[string]func(*rapid.T){
			"wait":    func(*rapid.T) { now = now.Add(600 * time.Millisecond) },
			"request": func(*rapid.T) { c.Receive(Message{Kind: Request}) },
			"send": func(t *rapid.T) {
				m := part(id-rapid.Uint64Range(0, 1).Draw(t, "stale"), rapid.IntRange(1, workers).Draw(t, "worker"), rapid.Uint64Range(0, 1).Draw(t, "emitted"))
				if rapid.IntRange(0, 9).Draw(t, "overdue") == 0 {
					m.Kind, overdue = Overdue, overdue || open && m.ID == id
				} else if open && m.ID == id {
					parts[m.Worker] = m.Part.Checkpoint.Counts["in"].Emitted
				}
				c.Receive(m)
			},
			"": func(t *rapid.T) {
				step := c.Step(now)
				var emitted uint64
				for _, n := range parts {
					emitted += n
				}
				switch kind := step.Announce.Kind; {
				case kind == Trigger && !open && step.Announce.ID == id+1:
					id, open, overdue, parts = id+1, true, false, map[int]uint64{}
				case kind == Aborted && open && overdue:
					open = false
				case kind == Committed && open && !overdue && len(parts) == workers:
					open = false
					if step.Commit == nil && durable != fmt.Sprint(emitted) || step.Commit != nil && step.Commit.Checkpoint.Counts["in"].Emitted != emitted {
						t.Fatalf("got %+v for %v, after %q", step, parts, durable)
					}
					if step.Commit != nil && rapid.Bool().Draw(t, "refused") {
						c.Refused(now)
					} else {
						durable = fmt.Sprint(emitted)
					}
				case kind != "" || open && (overdue || len(parts) == workers) || !open && step.WaitUntil.Sub(now) > time.Second:
					t.Fatalf("got %+v with %v", step, parts)
				}
			},
		})
	})
}

func TestCompactionKeepsFewLayersAndCostsAboutWhatChanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		layers := []manifest.Layer{{Bytes: rapid.Int64Range(1, 1<<34).Draw(t, "base")}}
		change := rapid.Int64Range(1, 1<<24).Draw(t, "change")
		var changed, rewritten int64
		for i := range int64(3000) {
			size := change * (1 + i%3)
			changed, layers = changed+size, append(layers, manifest.Layer{Bytes: size})
			if from, ok := Compact(layers); ok {
				var merged manifest.Layer
				for _, l := range layers[from:] {
					merged.Bytes += l.Bytes // no key is written twice, which is the worst case
				}
				rewritten, layers = rewritten+merged.Bytes, append(layers[:from], merged)
			}
			if len(layers) > maxLayers {
				t.Fatalf("%d layers", len(layers))
			}
		}
		if rewritten > 12*changed {
			t.Fatalf("rewrote %d bytes for %d", rewritten, changed)
		}
	})
}

func TestLayersAreMergedOnceAfterTheStateShrinks(t *testing.T) {
	layers := []manifest.Layer{{Bytes: 1 << 30}, {Bytes: 100}}
	s := NewShrinkage(layers)
	for i, c := range []struct {
		live int64
		due  bool
	}{{1 << 29, false}, {1 << 28, false}, {1 << 20, true}, {1 << 20, false}, {0, true}, {0, false}} {
		s.Note(c.live)
		if from, due := s.Compact(layers); due != c.due || due && from != 0 {
			t.Errorf("step %d gave %d, %v", i, from, due)
		}
	}
}

func TestInterleavedLayersKeepTheOrderOfEachShard(t *testing.T) {
	var got []int64
	for _, l := range Interleave([][]manifest.Layer{{{Bytes: 90}, {Bytes: 1}, {Bytes: 5}}, nil, {{Bytes: 2}, {Bytes: 80}, {Bytes: 3}}}) {
		got = append(got, l.Bytes)
	}
	if want := []int64{90, 2, 80, 1, 5, 3}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
