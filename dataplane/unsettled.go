package dataplane

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// unsettledTable has the tuples that were held, waited for a retry or were overtaken by the last barrier.
const unsettledTable = "__unsettled"

// storedInput is part of a stored format.
type storedInput struct {
	Source   string   `json:"source"`
	Stream   string   `json:"stream"`
	Fields   []string `json:"fields"`
	Values   []byte   `json:"values"`
	Attempts int      `json:"attempts"`
	Round    uint32   `json:"round,omitempty"`
	// Watermark is the one that the tuple is to meet. If it is nil, that is its task's.
	Watermark *int64 `json:"watermark,omitempty"`
}

// saveUnsettled stores each tuple under its key, so that it moves with the state that it is for.
func (x *exact) saveUnsettled(held []*attempt) {
	for _, t := range x.bolt.bolts {
		for c := range t.unsettled.All() {
			t.unsettled.Remove(c)
		}
	}
	records := slices.AppendSeq(slices.Clone(x.restored), x.retries.All())
	for _, a := range held {
		records = append(records, recordOf(a.input, a.record))
	}
	for _, in := range x.bolt.overtaken {
		records = append(records, recordOf(in, nil))
	}
	slices.SortFunc(records, func(a, b *ack.Record) int { return cmp.Compare(a.ID.(input).order, b.ID.(input).order) })
	for i, r := range records {
		t, in := r.ID.(input).task, r.ID.(input).in
		round := r.ID.(input).round
		if round != 0 {
			x.replays.news.unsettled++
		}
		key := t.ownKey
		if in.Stream.Keyed && t.store.Owns(t.store.Key(in)) {
			key = t.store.Key(in)
		}
		stored := storedInput{in.Stream.Component, in.Stream.Name, in.Stream.Fields, r.Values, r.Attempts, round, nil}
		if x.bolt.run.timed {
			stored.Watermark = new(min(max(r.ID.(input).seen, t.store.Watermark), t.watermark))
		}
		t.unsettled.At(key, wire.AppendInt(nil, int64(i))).Value = stored
	}
}

// restoreUnsettled queues what saveUnsettled stored.
func (x *exact) restoreUnsettled(t *boltTask) {
	cells := slices.SortedFunc(t.unsettled.All(), func(a, b *state.Cell[storedInput]) int { return cmp.Compare(a.Sub(), b.Sub()) })
	var records []*ack.Record
	for _, c := range cells {
		stored := c.Value
		if !wire.Holds(stored.Values, len(stored.Fields)) {
			t.Report(topology.Fatal(errors.New("a tuple in its checkpoint is damaged")))
			return
		}
		in := input{task: t, seen: t.store.Watermark, sent: state.Never, round: stored.Round}
		// A stream that has ended stays so while its letters are replayed.
		if stored.Watermark != nil && in.seen != state.Forever {
			in.seen = *stored.Watermark
		}
		r := &ack.Record{Values: stored.Values, Attempts: stored.Attempts, Replayed: stored.Round != 0}
		stream, values, err := x.fitStored(stored)
		if err != nil {
			in.in = view(&host.Stream{Component: stored.Source, Name: stored.Stream, Fields: stored.Fields}, 0, stored.Values)
			x.giveUp(in, r, err.Error())
			continue
		}
		in.in = view(stream, t.Tasks(stored.Source)[0], values)
		in.in.Receiver = t.Component()
		r.ID, r.Values = in, values
		if stream.Keyed && x.bolt.component.Declared.Stateful && !t.store.Owns(t.store.Key(in.in)) {
			x.giveUp(in, r, "it was queued for another task when an update changed the bolt's grouping; replay it")
			continue
		}
		records = append(records, r)
	}
	x.queueRestored(t, records)
}

// fitStored returns the stream of a stored tuple, and its values for the fields that the stream has now.
func (x *exact) fitStored(stored storedInput) (*host.Stream, []byte, error) {
	stream := x.bolt.component.input(stored.Source, stored.Stream)
	if stream == nil {
		return nil, nil, fmt.Errorf("the bolt no longer reads stream %q of %s", stored.Stream, stored.Source)
	}
	values, err := refit(stored.Values, stored.Fields, stream.Fields)
	return stream, values, err
}
