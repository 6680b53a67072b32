package kafka

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

// modelLog is a partition in which three producers write transactions, and all of them commit.
type modelLog struct {
	records []*kgo.Record
	epoch   int32
	open    map[int64]int64
}

func (l *modelLog) write(producer int64) {
	offset := int64(len(l.records))
	l.records = append(l.records, &kgo.Record{Offset: offset, ProducerID: producer, LeaderEpoch: l.epoch})
	if _, open := l.open[producer]; !open && producer >= 0 {
		l.open[producer] = offset
	}
}

func (l *modelLog) end() place {
	return place{Offset: int64(len(l.records)), Epoch: l.epoch, Open: l.open}.until(int64(len(l.records)))
}

// locate answers as a leader would.
func (l *modelLog) locate(p place) place {
	cut := slices.IndexFunc(l.records, func(r *kgo.Record) bool { return r.LeaderEpoch > p.Epoch })
	if cut < 0 {
		cut = len(l.records)
	}
	p = p.until(int64(cut))
	p.Epoch = l.epoch
	return p
}

func TestRunsEmitEachRecordOnceThroughRestartsAndCuts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log := &modelLog{open: map[int64]int64{}}
		emitted := map[*kgo.Record]int{}
		c := newCursor(place{}, log.end())
		check := func() {
			c = planMove(c, location{log.locate(c.position()), byEpoch}, log.locate(c.end), 0).to
		}
		restart := func(end place) {
			c = newCursor(refine(c.position().first(), c.position().encode()), end)
			check()
		}
		read := func() {
			if r := log.records[c.next]; c.pass(r) {
				emitted[r]++
				if emitted[r] > 1 || !c.end.covers(r) {
					t.Fatalf("offset %d came again, or is after the end", r.Offset)
				}
			}
		}
		check()
		t.Repeat(map[string]func(*rapid.T){
			"write":   func(t *rapid.T) { log.write(rapid.Int64Range(-1, 2).Draw(t, "producer")) },
			"commit":  func(t *rapid.T) { delete(log.open, rapid.Int64Range(0, 2).Draw(t, "producer")) },
			"crash":   func(*rapid.T) { restart(c.end) },
			"new run": func(*rapid.T) { restart(log.end()) },
			"read": func(*rapid.T) {
				if !c.finished() {
					read()
				}
			},
			"cut": func(t *rapid.T) {
				log.records = log.records[:len(log.records)-rapid.IntRange(0, min(3, len(log.records))).Draw(t, "lost")]
				log.open = log.end().until(int64(len(log.records))).Open
				if log.open == nil {
					log.open = map[int64]int64{}
				}
				log.epoch++
				for range rapid.IntRange(0, 4).Draw(t, "written since") {
					log.write(-1)
				}
				// The client notices a cut only if it is behind the offset that is being fetched.
				if fetched := (place{Offset: c.next, Epoch: c.epoch}); log.locate(fetched).Offset < c.next || len(log.records) < int(max(c.end.Offset, c.start.Offset)) {
					check()
				}
			},
		})
		clear(log.open)
		for restart(log.end()); !c.finished(); {
			read()
		}
		for _, r := range log.records {
			if emitted[r] != 1 {
				t.Fatalf("offset %d was skipped", r.Offset)
			}
		}
	})
}

func TestALeaderThatMayBeStaleCutsNothing(t *testing.T) {
	topic := topicMetadata{uuid: [16]byte{1}, epochs: map[int32]int32{0: 3}}
	if got := topic.checkFor(0, place{Offset: 20, Epoch: 4}, 10); got != ahead {
		t.Errorf("got %v", got)
	}
}

func TestATransactionThatHasEndedInSomePartitionsIsNotQuiet(t *testing.T) {
	open, ended := producerStates{7: {epoch: 1, openAt: 5}}, producerStates{7: {epoch: 2, openAt: -1}}
	for want, states := range map[bool]map[int32]producerStates{true: {0: open, 1: open}, false: {0: open, 1: ended}} {
		if quiet(states, states) != want {
			t.Errorf("quiet is not %v for %v", want, states)
		}
	}
}

func FuzzRefine(f *testing.F) {
	f.Add(int64(3), `{"offset":9,"epoch":2,"open":{"7":3,"8":12}}`)
	f.Fuzz(func(t *testing.T, offset int64, encoded string) {
		p := refine(offset, encoded)
		if again := refine(offset, p.encode()); p.first() != offset || fmt.Sprint(again) != fmt.Sprint(p) {
			t.Fatalf("got %v, and then %v", p, again)
		}
	})
}
