package dataplane

import (
	"errors"
	"time"

	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/topology"
)

// Both guarantees run the same graph, but for its ends. Both spouts, rank, screen and publish each refuse some records.
//
//	left ──┐            ┌─▶ rank ─────────────┬─▶ publish       exactly once
//	       ├─▶ relay ───┤                     │
//	right ─┘            └─▶ gather ─▶ window ─┘
//
// In some runs of the first, the spouts have no event time. It is then set on relay, and again on a bolt called stamp
// between gather and window.
//
//	left ──┐            ┌─▶ screen ─▶ store                     at least once
//	       ├─▶ relay ───┤
//	right ─┘            └─▶ gather ─▶ archive
func (s *simulation) buildJob(guarantee topology.Guarantee) (*topology.Topology, error) {
	b := topology.New(simName)
	b.Workers = 1 + s.IntN(mostWorkers)
	if s.flood {
		b.Workers = 3
	}
	b.Config = topology.Config{Guarantee: guarantee, MessageTimeout: topology.Duration(pick(s.scheduler, time.Second, 5*time.Second))}
	if !s.flood && s.oneIn(4) {
		b.Config.MaxPending = 5 + s.IntN(50)
	}
	// No split is ever taken to be idle, so no record is late.
	eventTime := topology.EventTime{Field: "time", Idle: topology.Duration(time.Hour)}
	width := func() int { return 1 + s.IntN(mostExecutors) }
	for _, id := range simSpouts {
		spout := b.Spout(id, s.openReader()).Fields(recordFields...)
		if !s.flood {
			spout.Parallelism(width())
		}
		if guarantee == topology.ExactlyOnce && !s.timeInBolts {
			spout.EventTime(eventTime)
		}
	}
	relay := b.UseBolt("relay", Step(s.stateless(s.relay))).Shuffle("left").ByFields("right", "key").Fields(recordFields...).Parallelism(width())
	b.Bolt("gather", s.openGatherer()).Shuffle("relay").Fields(recordFields...).Tick(50 * time.Millisecond).Parallelism(width())
	if guarantee == topology.AtLeastOnce {
		b.Bolt("screen", s.stateless(s.screen)).ByFields("relay", "key").Fields(recordFields...).Parallelism(width())
		b.UseBolt("store", Step(s.openStore())).Shuffle("screen").Parallelism(width())
		b.Bolt("archive", s.openStore()).ByFields("gather", "key").Parallelism(width())
		return b.Build()
	}
	b.Config.CheckpointInterval = topology.Duration(pick(s.scheduler, 20*time.Millisecond, 50*time.Millisecond, 150*time.Millisecond))
	b.Config.CheckpointTimeout = topology.Duration(checkpointTimeout)
	b.Bolt("rank", s.openRanker).ByFields("relay", "key").Fields("line").Stateful().Parallelism(width())
	windowed := "gather"
	if s.timeInBolts {
		relay.EventTime(eventTime)
		windowed = "stamp"
		b.UseBolt(windowed, Step(s.stateless(s.relay))).Shuffle("gather").Fields(recordFields...).Parallelism(width()).EventTime(eventTime)
	}
	span := window.Tumbling(windowSize)
	span.Time = "time"
	b.UseBolt("window", window.Bolt{Span: span, Aggregates: []window.Aggregate{{Op: window.Count}, {Op: window.Sum, Field: "id"}}}).
		ByFields(windowed, "key").Parallelism(width())
	b.Bolt("publish", s.openPublisher).Shuffle("rank").Shuffle("window").Parallelism(width())
	return b.Build()
}

const (
	mostWorkers       = 4
	mostExecutors     = 2
	checkpointTimeout = 200 * time.Millisecond
	windowSize        = 100 * time.Millisecond
)

var recordFields = []string{"id", "key", "time"}

// record is the id of one, from which all else about it follows.
type record int64

func (r record) key() int64 { return int64(r) % 7 }

// time is before the simulated clock, which starts in 2000. Later times would count for no watermark.
func (r record) time() time.Time { return time.UnixMilli(9e11 + 3*int64(r)) }

// bad says that a record is always refused, and fixable that it is until dead letters are first replayed.
func (s *simulation) bad(r record) bool     { return int(r)%s.rarer(53) == 11 }
func (s *simulation) fixable(r record) bool { return int(r)%s.rarer(47) == 5 }

// unreadable says that its spout rejects it, and unpublishable that the exactly-once sink may refuse it.
func (s *simulation) unreadable(r record) bool    { return int(r)%s.rarer(101) == 40 }
func (s *simulation) unpublishable(r record) bool { return int(r)%s.rarer(61) == 7 }

// rarer lengthens the odds in a flood, where the fast paths would otherwise never be reached.
func (s *simulation) rarer(oneIn int) int {
	if s.flood {
		return 101 * oneIn
	}
	return oneIn
}

func recordOf(in topology.Tuple) record { return record(in.Int("id")) }

// outside is what the job reads and writes. It outlasts every worker.
type outside struct {
	// input is how many records there are so far, and closed says that there will be no more.
	input  record
	closed bool
	fixed  bool
	// written counts, for each sink of the at-least-once job, how often it has had each record.
	written map[string]map[record]int
	// output counts how often each line has been published, and published has the last batch of each shard.
	output    map[string]int
	published map[int]uint64
	// Until sinkDownUntil, no batch can be published.
	sinkDownUntil time.Time
	// failedOnce has the records that have had their one failure with no cause.
	failedOnce map[record]bool
	// Until slowCodeUntil, each call to the component slowCode takes up to slowCall.
	slowCode      string
	slowCall      time.Duration
	slowCodeUntil time.Time
}

func newOutside() outside {
	return outside{
		written: map[string]map[record]int{"store": {}, "archive": {}},
		output:  map[string]int{}, published: map[int]uint64{}, failedOnce: map[record]bool{},
	}
}

// work takes the time of a call to user code. Other goroutines may run meanwhile.
func (s *simulation) work(t topology.Task) {
	if t.Component() == s.slowCode && s.now.Before(s.slowCodeUntil) {
		s.sleep(t.Context(), min(s.slowCall, s.slowCodeUntil.Sub(s.now)))
	} else if s.oneIn(s.rarer(16)) {
		s.sleep(t.Context(), s.spread(2*time.Millisecond))
	}
}

var errUnlucky, errBad = errors.New("unlucky"), errors.New("bad")

// mayFail now and then returns an error that a retry cures.
func (s *simulation) mayFail(r record) error {
	switch {
	case !s.oneIn(s.rarer(100)):
		return nil
	case s.failedOnce[r] || s.oneIn(2):
		return topology.Transient(errUnlucky)
	}
	s.failedOnce[r] = true
	return errUnlucky
}

// mayBeDown is mayFail for a call that has no record.
func (s *simulation) mayBeDown(oneIn int) error {
	if s.oneIn(s.rarer(oneIn)) {
		return topology.Transient(errUnlucky)
	}
	return nil
}

func (s *simulation) validate(r record) error {
	if s.bad(r) || s.fixable(r) && !s.fixed {
		return topology.BadRecord(errBad)
	}
	return s.mayFail(r)
}
