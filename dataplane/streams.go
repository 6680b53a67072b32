package dataplane

import (
	"fmt"
	"slices"
	"sync"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/route"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
	"golang.org/x/sys/cpu"
)

// target is one receiving task: its executor's channel, its place in that executor, and its id.
type target struct {
	channel     *channel
	place, task uint16
}

// subscription is one bolt's interest in a stream, as one sending executor serves it.
type subscription struct {
	_ cpu.CacheLinePad
	// picker is nil for the All, Direct and Custom groupings.
	picker     *route.Picker
	targets    []target
	bolt       string
	firstTask  int
	chooser    topology.Chooser
	byWholeKey bool
	// last got the last tuple.
	last *target
	_    cpu.CacheLinePad
}

// stream is one of an executor's outputs.
type stream struct {
	*host.Stream
	subscriptions []subscription
	// only is set if there is one subscription, which has a picker, and the stream has under 16 fields.
	only *subscription
	// direct and custom say that it has such subscribers.
	direct, custom bool
	// time is the position of the field that has the event time, or -1.
	time int
	// chooserMu keeps calls to Choosers from overlapping, without holding the outbox through user code.
	chooserMu sync.Mutex
}

// connect builds a component's streams on the channels of one executor's outbox.
func (p *plan) connect(c *component, out *outbox) []stream {
	streams := make([]stream, len(c.streams))
	for i := range streams {
		streams[i].Stream, streams[i].time = &c.streams[i], -1
		if c.EventTime != nil {
			streams[i].time = slices.Index(c.streams[i].Fields, c.EventTime.Field)
		}
	}
	for _, bolt := range p.components {
		for i, in := range bolt.Inputs {
			if in.From != c.ID {
				continue
			}
			s := &streams[c.StreamIndex(in.Stream)]
			sub := subscription{
				picker: route.New(in, s.Fields, bolt.TaskCount()), bolt: bolt.ID,
				firstTask: bolt.executors[0].FirstTask, chooser: p.code.Choosers[bolt.ID][i],
			}
			for _, e := range bolt.executors {
				ch := out.channel(e.ID, p.firstWindow(bolt))
				for place := range e.Tasks {
					sub.targets = append(sub.targets, target{ch, uint16(place), uint16(e.FirstTask + place)})
				}
			}
			sub.byWholeKey = sub.picker.ByWholeKey()
			s.subscriptions, s.only = append(s.subscriptions, sub), nil
			if len(s.subscriptions) == 1 && sub.picker != nil && len(s.Fields) < 16 {
				s.only = &s.subscriptions[0]
			}
			s.direct = s.direct || in.Grouping == topology.Direct
			s.custom = s.custom || in.Grouping == topology.Custom
		}
	}
	return streams
}

// choices lists, for each subscription with a Direct or Custom grouping, the tasks that get one tuple.
type choices [][]int

// choose settles the targets that depend on the caller or on user code. It must not have the outbox's lock.
func (s *stream) choose(task, direct int, values []byte) (choices, error) {
	if direct == 0 && !s.direct && !s.custom {
		return nil, nil
	}
	return s.chooseSlowly(task, direct, values)
}

func (s *stream) chooseSlowly(task, direct int, values []byte) (choices, error) {
	chosen := make(choices, len(s.subscriptions))
	if direct == 0 && s.direct {
		return nil, fmt.Errorf("%s emitted on stream %q without naming a task, but its subscribers use the direct grouping", s.Component, s.Name)
	}
	if direct != 0 {
		i := slices.IndexFunc(s.subscriptions, func(sub subscription) bool {
			return direct >= sub.firstTask && direct < sub.firstTask+len(sub.targets)
		})
		if i < 0 || !s.direct {
			return nil, fmt.Errorf("%s emitted directly to task %d, which does not read stream %q with the direct grouping", s.Component, direct, s.Name)
		}
		chosen[i] = []int{direct - s.subscriptions[i].firstTask}
		return chosen, nil
	}
	in := view(s.Stream, task, values)
	s.chooserMu.Lock()
	defer s.chooserMu.Unlock()
	for i, sub := range s.subscriptions {
		if sub.chooser == nil {
			continue
		}
		in.Receiver = "the grouping of " + sub.bolt
		err := guard(func() error {
			chosen[i] = sub.chooser(topology.Tuple(in.Tuple()), len(sub.targets), nil)
			return nil
		})
		if err != nil {
			return nil, err
		}
		if j := slices.IndexFunc(chosen[i], func(n int) bool { return n < 0 || n >= len(sub.targets) }); j >= 0 {
			return nil, fmt.Errorf("the grouping of %s chose task %d; it must be from 0 to %d", sub.bolt, chosen[i][j], len(sub.targets)-1)
		}
	}
	in.Serial++
	return chosen, nil
}

// view presents emitted values as a tuple.
func view(s *host.Stream, task int, values []byte) *host.Input {
	in := &host.Input{Stream: s, Task: task, Values: make([][]byte, len(s.Fields))}
	for i := range in.Values {
		in.Values[i], values = wire.Cut(values)
	}
	return in
}

// timeOf returns the event time of a tuple. One that has none is left to the bolt that needs it.
func (s *stream) timeOf(values []byte) (int64, bool) {
	value, rest := wire.Cut(values)
	for range s.time {
		value, rest = wire.Cut(rest)
	}
	return wire.ToMillis(value)
}

// fix settles all the targets of a tuple that is sent later, and appends their ids to receivers. It needs the outbox's lock.
func (s *stream) fix(chosen choices, values []byte, receivers *[]int) choices {
	if chosen == nil {
		chosen = make(choices, len(s.subscriptions))
	}
	for i, sub := range s.subscriptions {
		if sub.picker != nil {
			chosen[i] = []int{sub.picker.Pick(values)}
		}
		for task := 0; sub.picker == nil && !s.direct && sub.chooser == nil && task < len(sub.targets); task++ {
			chosen[i] = append(chosen[i], task)
		}
		for _, task := range chosen[i] {
			*receivers = append(*receivers, sub.firstTask+task)
		}
	}
	return chosen
}

// sendTo is send for a tuple in no tree, whose targets are all fixed.
func (s *stream) sendTo(o *outbox, source frame.Source, chosen choices, values []byte) {
	o.count(source.Task(), 1)
	if o.taps.on() {
		o.taps.offerEmit(source.Task(), s.Stream, values)
	}
	for i, tasks := range chosen {
		for _, task := range tasks {
			t := s.subscriptions[i].targets[task]
			t.channel.batch.Add(source, t.place, nil, len(s.Fields), values)
			o.added(t.channel)
		}
	}
}

// busySkips is how many tasks without credit a shuffle passes over before it queues behind one.
const busySkips = 8

// send adds a tuple to the batch of every task that is to get it, and returns the XOR of the new
// edges. It needs the outbox's lock.
func (s *stream) send(o *outbox, source frame.Source, chosen choices, roots []ack.Root, values []byte) (edges uint64) {
	o.count(source.Task(), 1)
	if o.taps.on() {
		o.taps.offerEmit(source.Task(), s.Stream, values)
	}
	for i := range s.subscriptions {
		sub := &s.subscriptions[i]
		if sub.picker == nil {
			edges ^= s.sendToSeveral(o, i, source, chosen, roots, values)
			continue
		}
		t := sub.last
		if !o.sameTree || !sub.picker.Free() || t == nil || t.channel.credit <= 0 {
			t = sub.pick(values)
		}
		sub.last = t
		edges ^= t.channel.batch.Add(source, t.place, roots, len(s.Fields), values)
		o.added(t.channel)
		if o.receivers != nil {
			*o.receivers = append(*o.receivers, int(t.task))
		}
	}
	return edges
}

// sendStaged is send for the emits that a call has staged. It needs the outbox's lock.
func (e *executor) sendStaged(t *task, roots []ack.Root) (edges uint64) {
	emits, all, start := t.call.Unstage()
	o, root, uncounted := e.out, ack.Root(0), uint64(len(emits))
	if len(roots) == 1 {
		root = roots[0]
	}
	for len(emits) > 0 {
		index := emits[0].Stream
		s, source := &e.streams[index], frame.NewSource(t.id, int(index))
		short := s.only != nil && len(roots) <= 1 && !o.taps.hungry()
		for ; len(emits) > 0 && emits[0].Stream == index; emits = emits[1:] {
			values := all[start:emits[0].End]
			start = int(emits[0].End)
			if !short || len(values) > wire.ShortSize {
				edges ^= s.send(o, source, nil, roots, values)
				uncounted--
				continue
			}
			words, sub := wire.FirstOf((*[wire.ShortSize]byte)(values[:wire.ShortSize]), len(values)), s.only
			var to *target
			if sub.byWholeKey && wire.IsShortString(values) {
				to = &sub.targets[wire.Owner(words.Hash(), len(sub.targets))]
			} else {
				to = sub.pick(values)
			}
			ch := to.channel
			edges ^= ch.batch.AddShort(source, to.place, root, len(s.Fields), words, len(values))
			o.added(ch)
		}
	}
	o.count(t.id, uncounted)
	return edges
}

func (sub *subscription) pick(values []byte) *target {
	t := &sub.targets[sub.picker.Pick(values)]
	if t.channel.credit <= 0 && sub.picker.Free() {
		return sub.lessBusy(t)
	}
	return t
}

// lessBusy returns the next task in turn that has credit, or else the busy one.
func (sub *subscription) lessBusy(busy *target) *target {
	if task, ok := sub.picker.Skip(busySkips, func(task int) bool { return sub.targets[task].channel.credit > 0 }); ok {
		return &sub.targets[task]
	}
	return busy
}

func (s *stream) sendToSeveral(o *outbox, i int, source frame.Source, chosen choices, roots []ack.Root, values []byte) (edges uint64) {
	sub := &s.subscriptions[i]
	add := func(t target) {
		edges ^= t.channel.batch.Add(source, t.place, roots, len(s.Fields), values)
		o.added(t.channel)
		if o.receivers != nil {
			*o.receivers = append(*o.receivers, int(t.task))
		}
	}
	if !s.direct && sub.chooser == nil {
		for _, t := range sub.targets {
			add(t)
		}
		return edges
	}
	for _, task := range chosen[i] {
		add(sub.targets[task])
	}
	return edges
}
