package exchange

import (
	"fmt"
	"slices"
	"sync"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/route"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/topology"
	"golang.org/x/sys/cpu"
)

// stream is one of an executor's outputs.
type stream struct {
	*host.Stream
	subscriptions []subscription
	// only is set if there is one subscription, which has a picker, and the stream has under 16 fields.
	only *subscription
	// direct and custom say that it has such subscribers.
	direct, custom bool
	// chooserMu keeps calls to Choosers from overlapping, without holding the outbox through user code.
	chooserMu sync.Mutex
}

// subscription is one bolt's interest in a stream, as one sending executor serves it.
type subscription struct {
	_ cpu.CacheLinePad
	// picker is nil for the All, Direct and Custom groupings.
	picker *route.Picker
	// targets is indexed as the bolt's tasks are.
	targets             []target
	bolt                *plan.Component
	chooser             topology.Chooser
	byWholeKey, chained bool
	// last got the last tuple.
	last *target
	_    cpu.CacheLinePad
}

// target is one receiving task: its executor's channel, its place in that executor, and its id.
type target struct {
	channel     *channel
	place, task uint16
}

// connect builds a component's streams, and the channels that they need.
func (o *Outbox) connect(c *plan.Component) {
	o.streams = make([]stream, len(c.Streams))
	for _, bolt := range o.router.epoch.Components {
		for i, in := range bolt.Inputs {
			if in.From != c.ID {
				continue
			}
			index := c.StreamIndex(in.Stream)
			picker := route.New(in, c.Streams[index].Fields, bolt.TaskCount(), o.router.epoch.System.Random())
			s := &o.streams[index]
			s.subscriptions = append(s.subscriptions, subscription{
				picker: picker, targets: o.targetsOf(bolt), bolt: bolt,
				chooser: o.router.epoch.Code.Choosers[bolt.ID][i], byWholeKey: picker.ByWholeKey(),
				chained: o.router.epoch.Chained(bolt, in),
			})
			s.direct = s.direct || in.Grouping == topology.Direct
			s.custom = s.custom || in.Grouping == topology.Custom
		}
	}
	for i := range o.streams {
		s := &o.streams[i]
		s.Stream = &c.Streams[i]
		if len(s.subscriptions) == 1 && s.subscriptions[0].picker != nil && len(s.Fields) < 16 {
			s.only = &s.subscriptions[0]
		}
	}
}

// pair gives each chained subscription its partner.
func (o *Outbox) pair(placement plan.Placement) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i := range o.streams {
		for _, sub := range o.streams[i].subscriptions {
			if sub.chained {
				partner := placement.Partner(o.router.epoch.ComponentOf[o.from].Executors, sub.bolt.Executors, int(o.from))
				sub.picker.Pair(sub.bolt.Index(partner.FirstTask), partner.Tasks)
			}
		}
	}
}

func (o *Outbox) targetsOf(bolt *plan.Component) (targets []target) {
	for _, e := range bolt.Executors {
		ch := o.channelTo[uint16(e.ID)]
		if ch == nil {
			ch = &channel{
				batch: frame.NewBatch(o.router.epoch.System.Random()), to: uint16(e.ID), traced: bolt.Traced,
				firstWindow: o.router.Policy.FirstWindow(len(bolt.Senders)),
			}
			ch.resize(ch.firstWindow)
			o.channelTo[ch.to] = ch
			o.channels = append(o.channels, ch)
		}
		for place := range e.Tasks {
			targets = append(targets, target{ch, uint16(place), uint16(e.FirstTask + place)})
		}
	}
	return targets
}

// Route says where one tuple comes from, and as much of where it goes as has been settled.
type Route struct {
	Task, Stream int
	// chosen has, for each subscription with a Direct or Custom grouping, the indexes of the tasks that get the tuple.
	// If fixed is set, it has them for every subscription.
	chosen [][]int
	fixed  bool
	// SameTask makes a shuffle keep to the task that got the last tuple, while that has credit. Batches and acks then stay
	// large however many tasks there are, and a slow task holds up no tree that has another's records.
	SameTask bool
	// Receivers, if set, has the ids of the tasks that get the tuple appended to it.
	Receivers *[]int
	// Origin goes with the tuple to the bolts that have a use for it.
	Origin host.Origin
}

// NeedsRoute reports whether the tuples of a stream must go through Outbox.Route. A Route with just the task and the
// stream does for the others.
func (o *Outbox) NeedsRoute(stream int) bool {
	return o.streams[stream].direct || o.streams[stream].custom
}

// Route fills in r, with the receivers that depend on the caller or on user code. to has been checked by package task.
func (o *Outbox) Route(r *Route, from int, to host.Route, values []byte) (err error) {
	*r = Route{Task: from, Stream: int(to.Stream)}
	if o.NeedsRoute(r.Stream) {
		r.chosen, err = o.streams[r.Stream].choose(from, int(to.Task), values)
	}
	return err
}

func (s *stream) choose(from, direct int, values []byte) ([][]int, error) {
	chosen := make([][]int, len(s.subscriptions))
	if direct != 0 {
		for i, sub := range s.subscriptions {
			if index := sub.bolt.Index(direct); index >= 0 && index < len(sub.targets) {
				chosen[i] = []int{index}
			}
		}
		return chosen, nil
	}
	in := task.View(s.Stream, from, values)
	s.chooserMu.Lock()
	defer s.chooserMu.Unlock()
	for i, sub := range s.subscriptions {
		if sub.chooser == nil {
			continue
		}
		in.Receiver = "the grouping of " + sub.bolt.ID
		err := task.Guard(func() error {
			chosen[i] = sub.chooser(topology.Tuple(in.Tuple()), len(sub.targets), nil)
			return nil
		})
		if err != nil {
			return nil, err
		}
		if j := slices.IndexFunc(chosen[i], func(n int) bool { return n < 0 || n >= len(sub.targets) }); j >= 0 {
			return nil, fmt.Errorf("the grouping of %s chose task %d; it must be from 0 to %d", sub.bolt.ID, chosen[i][j], len(sub.targets)-1)
		}
	}
	in.Serial++
	return chosen, nil
}

// Fix settles all the receivers of a tuple that is sent later, and gives them to its Receivers now.
func (o *Outbox) Fix(r *Route, values []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	s := &o.streams[r.Stream]
	if r.chosen == nil {
		r.chosen = make([][]int, len(s.subscriptions))
	}
	for i, sub := range s.subscriptions {
		if sub.picker != nil {
			r.chosen[i] = []int{sub.picker.Pick(values)}
		} else if s.broadcastsTo(&sub) {
			for index := range sub.targets {
				r.chosen[i] = append(r.chosen[i], index)
			}
		}
		for _, index := range r.chosen[i] {
			*r.Receivers = append(*r.Receivers, int(sub.targets[index].task))
		}
	}
	r.fixed = true
	r.Receivers = nil
}

// RouteTo returns a route to one bolt alone, which must read the stream. If its grouping does not pick a task,
// the tuple goes to the one at index, or to some other if there are fewer now.
func (o *Outbox) RouteTo(from, stream int, bolt string, index int, values []byte) Route {
	o.mu.Lock()
	defer o.mu.Unlock()
	subs := o.streams[stream].subscriptions
	r := Route{Task: from, Stream: stream, chosen: make([][]int, len(subs)), fixed: true}
	i := slices.IndexFunc(subs, func(sub subscription) bool { return sub.bolt.ID == bolt })
	r.chosen[i] = []int{index % len(subs[i].targets)}
	if picker := subs[i].picker; picker != nil {
		r.chosen[i][0] = picker.Pick(values)
	}
	return r
}

func (s *stream) broadcastsTo(sub *subscription) bool {
	return sub.picker == nil && !s.direct && sub.chooser == nil
}

// busySkips is how many tasks without credit a shuffle passes over before it queues behind one.
const busySkips = 8

// pick needs the outbox's lock.
func (sub *subscription) pick(values []byte) *target {
	t := &sub.targets[sub.picker.Pick(values)]
	if t.channel.credit <= 0 && sub.picker.Free() {
		return sub.lessBusy(t)
	}
	return t
}

// lessBusy returns the next task in turn that has credit, or else the busy one.
func (sub *subscription) lessBusy(busy *target) *target {
	if index, ok := sub.picker.Skip(busySkips, func(index int) bool { return sub.targets[index].channel.credit > 0 }); ok {
		return &sub.targets[index]
	}
	return busy
}
