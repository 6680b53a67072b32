package dataplane

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/host"
	"github.com/galestream/gale/topology/keyed"
	"github.com/galestream/gale/topology/wire"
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
}

// saveUnsettled stores each tuple under its key, so that it moves with the state that it is for.
func (x *exact) saveUnsettled(held []*attempt) {
	for _, t := range x.bolt.bolts {
		for c := range t.unsettled.All() {
			t.unsettled.Remove(c)
		}
	}
	records := slices.Collect(x.retries.All())
	for _, a := range held {
		records = append(records, recordOf(a.input, a.record))
	}
	for _, in := range x.bolt.overtaken {
		records = append(records, recordOf(in, nil))
	}
	slices.SortFunc(records, func(a, b *ack.Record) int { return cmp.Compare(a.ID.(input).order, b.ID.(input).order) })
	for i, r := range records {
		t, in := r.ID.(input).task, r.ID.(input).in
		key := t.ownKey
		if in.Stream.Keyed && t.store.Owns(t.store.Key(in)) {
			key = t.store.Key(in)
		}
		t.unsettled.At(key, wire.AppendInt(nil, int64(i))).Value = storedInput{in.Stream.Component, in.Stream.Name, in.Stream.Fields, r.Values, r.Attempts}
	}
}

// restoreUnsettled queues what saveUnsettled stored.
func (x *exact) restoreUnsettled(t *boltTask) {
	cells := slices.SortedFunc(t.unsettled.All(), func(a, b *keyed.Cell[storedInput]) int { return cmp.Compare(a.Sub(), b.Sub()) })
	start := time.Now().Add(-time.Duration(len(cells)))
	for i, c := range cells {
		stored := c.Value
		if !wire.Holds(stored.Values, len(stored.Fields)) {
			t.Report(topology.Fatal(errors.New("a tuple in its checkpoint is damaged")))
			return
		}
		in := input{task: t, seen: t.store.Watermark, sent: keyed.Never, order: x.bolt.nextOrder()}
		in.in = view(&host.Stream{Component: stored.Source, Name: stored.Stream, Fields: stored.Fields}, 0, stored.Values)
		r := &ack.Record{ID: in, Values: stored.Values, Attempts: stored.Attempts}
		stream := x.bolt.component.input(stored.Source, stored.Stream)
		if stream == nil || !slices.Equal(stream.Fields, stored.Fields) {
			x.giveUp(in, r, "the bolt no longer reads this stream, with these fields")
			continue
		}
		in.in.Stream, in.in.Task, in.in.Receiver = stream, t.Tasks(stored.Source)[0], t.Component()
		x.retries.Again(r, start.Add(time.Duration(i)))
	}
}
