package deadletter

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/watch"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
	"pgregory.net/rapid"
)

// replay is a Replayer with its executor and its cluster. A letter is known by its Index.
type replay struct {
	system.Real
	control.Cluster
	*Replayer
	round  uint32
	orders *control.Orders
	// fetch is the goroutine that has been started, and has not run.
	fetch func()

	// stored is by blob, and listed has the blobs that are still to be replayed.
	stored map[string][]control.Letter
	listed []string
	// inFlight has the letters that are sent and not settled, and outcomes has how the others were.
	inFlight []Tuple
	outcomes map[int]outcome
}

func (m *replay) Go(f func()) <-chan struct{} {
	m.fetch = f
	return nil
}

func (m *replay) Letters(_ context.Context, batch control.LetterBatch) ([]control.Letter, error) {
	return slices.Clone(m.stored[batch.Blob]), nil
}

func (m *replay) finishFetch(*rapid.T) {
	if m.fetch != nil {
		m.fetch()
		m.fetch = nil
	}
}

func (m *replay) newOrders(*rapid.T) {
	m.orders = &control.Orders{Mode: control.Run, ReplayRound: m.round}
	m.orders.Replays = []control.LetterBatch{{Blob: "another's", Source: "other"}}
	for _, blob := range m.listed {
		m.orders.Replays = append(m.orders.Replays, control.LetterBatch{Blob: blob, Source: "spout"})
	}
}

func (m *replay) follow(t *rapid.T) {
	m.Follow(m.orders)
	bytes := 0
	for _, b := range m.open[:max(0, len(m.open)-1)] {
		bytes += b.bytes
	}
	if bytes >= maxOpenBytes {
		t.Fatalf("a batch was opened beside %d bytes", bytes)
	}
}

func (m *replay) send(t *rapid.T) {
	if !m.HasNext() {
		return
	}
	last := m.open[len(m.open)-1]
	l := last.letters[last.sent]
	if _, again := m.outcomes[l.Index]; again {
		t.Fatalf("letter %d was sent twice", l.Index)
	}
	m.outcomes[l.Index] = returned
	m.SendNext(time.Time{}, func(sent Tuple) error {
		if l.Stream != topology.DefaultStream || sent.Index != l.Index || sent.Round != m.round {
			t.Fatalf("letter %d of stream %q was sent as %d, in round %d", l.Index, l.Stream, sent.Index, sent.Round)
		}
		m.outcomes[l.Index] = unsettled
		m.inFlight = append(m.inFlight, sent)
		return nil
	})
}

func (m *replay) settle(t *rapid.T) {
	if len(m.inFlight) == 0 {
		return
	}
	i := rapid.IntRange(0, len(m.inFlight)-1).Draw(t, "which")
	l := m.inFlight[i]
	m.inFlight = slices.Delete(m.inFlight, i, i+1)
	m.outcomes[l.Index] = rapid.SampledFrom([]outcome{processed, returned}).Draw(t, "outcome")
	if m.outcomes[l.Index] == processed {
		l.Done()
	} else {
		l.Failed(&ack.Record{Last: new(ack.Failure)}, time.Time{})
	}
}

// report has the cluster remove letters, which must be settled, and must come back if and only if they failed.
func (m *replay) report(t *rapid.T) {
	p, ok := m.TakeProgress(rapid.Bool().Draw(t, "partial"))
	if !ok || !slices.Contains(m.listed, p.Blob) {
		return
	}
	letters := m.stored[p.Blob]
	removed := letters[:len(letters)-p.Left]
	mustBeSettled := removed
	if m.round == 0 {
		mustBeSettled = letters
	}
	if slices.ContainsFunc(mustBeSettled, func(l control.Letter) bool { return m.outcomes[l.Index] == unsettled }) {
		t.Fatalf("batch %s was reported with %d left, and the outcomes are %v", p.Blob, p.Left, m.outcomes)
	}
	failed := slices.DeleteFunc(slices.Clone(removed), func(l control.Letter) bool { return m.outcomes[l.Index] != returned })
	if !slices.EqualFunc(failed, p.Returned, func(a, b control.Letter) bool { return a.Index == b.Index }) {
		t.Fatalf("%d letters of batch %s failed, and %d came back", len(failed), p.Blob, len(p.Returned))
	}
	m.stored[p.Blob] = letters[len(removed):]
	if p.Left == 0 {
		m.listed = slices.DeleteFunc(m.listed, func(blob string) bool { return blob == p.Blob })
	}
}

func TestAReplaySendsEachLetterOnceAndRemovesItOnlyWhenItIsSettled(t *testing.T) {
	b := topology.New("letters")
	b.Spout("spout", func(topology.Task) (topology.Spout, error) { return nil, nil }).Fields("n")
	b.BoltFunc("bolt", func(topology.Tuple, topology.Output) error { return nil }).Shuffle("spout")
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	p := plan.New(built.Spec, built.Code)
	values := [][]byte{wire.AppendInt(nil, 1), wire.AppendBytes(nil, make([]byte, maxOpenBytes/3))}

	rapid.Check(t, func(t *rapid.T) {
		// A cluster that is being upgraded has round 0.
		m := &replay{round: rapid.Uint32Range(0, 1).Draw(t, "round"), stored: map[string][]control.Letter{}, outcomes: map[int]outcome{}}
		letters := 0
		for _, count := range rapid.SliceOfN(rapid.IntRange(1, 4), 1, 6).Draw(t, "batches") {
			blob := fmt.Sprint(len(m.listed))
			m.listed = append(m.listed, blob)
			for range count {
				stream := rapid.SampledFrom([]string{topology.DefaultStream, topology.DefaultStream, "removed"}).Draw(t, "stream")
				value := values[rapid.IntRange(0, 1).Draw(t, "size")]
				m.stored[blob] = append(m.stored[blob], control.Letter{Index: letters, Stream: stream, Fields: []string{"n"}, Values: value})
				letters++
			}
		}
		m.newOrders(t)
		e := epoch.New(t.Context(), &epoch.Worker{System: m, Cluster: m}, p, m.orders)
		m.Replayer = NewReplayer(e.Ctx, e, p.Executors[0], watch.NewBell())

		steps := []func(*rapid.T){m.newOrders, m.follow, m.finishFetch, m.send, m.settle, m.report}
		t.Repeat(map[string]func(*rapid.T){
			"some steps": func(t *rapid.T) {
				for _, step := range steps {
					if rapid.Bool().Draw(t, "taken") {
						step(t)
					}
				}
			},
			"discard": func(t *rapid.T) {
				if rapid.IntRange(0, 50).Draw(t, "chance") == 25 {
					m.listed = nil
				}
			},
		})

		for range 5 * letters {
			for _, step := range steps {
				step(t)
			}
		}
		if len(m.listed) > 0 || m.Unreported() || len(m.open) > 0 {
			t.Fatalf("the replay has stopped with batches %v left, and %d open", m.listed, len(m.open))
		}
	})
}
