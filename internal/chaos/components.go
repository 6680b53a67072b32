package chaos

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

// AddComponents adds the components of the topology under test, which only a chaos cluster's nodes and workers have.
func AddComponents(c specfile.Catalog) {
	c.Spouts["chaos-source"] = func() topology.SpoutType { return new(schedule) }
	c.Bolts["chaos-relay"] = func() topology.BoltType { return new(relay) }
	c.Bolts["chaos-sink"] = func() topology.BoltType { return new(sink) }
	c.Bolts["chaos-half"] = func() topology.BoltType { return new(parityRelay) }
	c.Bolts["chaos-tally"] = func() topology.BoltType { return new(tally) }
	c.Bolts["chaos-file"] = func() topology.BoltType { return new(pausableFile) }
}

// ackedSpec gives the relay a new name in each version.
func (r *run) ackedSpec() []byte {
	return fmt.Appendf(nil, `
name: %s
workers: %[2]d
spouts:
  - {id: source, type: chaos-source, parallelism: %[2]d, with: {start: %d, rate: %d}}
bolts:
  - {id: relay-%[7]d, type: chaos-relay, parallelism: %[2]d, with: {drop_every: %[5]d, poison: %[8]q}, inputs: [{from: source}]}
  - {id: sink, type: chaos-sink, parallelism: %[2]d, with: {dir: %[6]q}, inputs: [{from: relay-%[7]d, grouping: fields, fields: [n]}]}
`, topologyName, r.size, r.audit.schedule.Start, r.Rate, r.DropEvery, r.Dir, r.version, r.poisonFile())
}

// schedule is a spout that acts like a log which others write to: record n exists from its due time on, whether or not
// anything reads it. So a record's delay at the sink measures both pauses and replays.
type schedule struct {
	// Start is in Unix nanoseconds, and Rate in records a second.
	Start int64 `json:"start"`
	Rate  int64 `json:"rate"`
	// End names a file. Once that exists, it has the number of records that there will ever be.
	End topology.Path `json:"end,omitempty"`
}

func (s schedule) due(n int64) time.Time {
	return time.Unix(n/s.Rate, s.Start+n%s.Rate*int64(time.Second)/s.Rate)
}

// dueBy is the number of records that are due at a time.
func (s schedule) dueBy(t time.Time) int64 {
	return max(0, int64(t.Sub(s.due(0)).Seconds()*float64(s.Rate)))
}

func (s schedule) Declare([]topology.Source) (topology.Declaration, error) {
	if s.Rate < 1 {
		return topology.Declaration{}, &topology.SpecError{Path: "with.rate", Message: "it must be at least 1"}
	}
	return topology.Fields("n"), nil
}

// splits is a number that one, two or three tasks can share evenly. Record n is in split n mod splits.
const splits = 6

func (s schedule) OpenSpout(task topology.Task) (topology.Spout, error) {
	r := &reader{schedule: s, task: task}
	for split := task.Index(); split < splits; split += task.Count() {
		next := int64(split)
		if position, ok := task.Position(strconv.Itoa(split)); ok {
			var err error
			next, err = strconv.ParseInt(position, 10, 64)
			if err != nil {
				return nil, err
			}
		}
		r.next = append(r.next, next)
	}
	return r, nil
}

type reader struct {
	schedule
	task topology.Task
	// next has the next record of each of the task's splits. Those below limit are known to exist.
	next  []int64
	limit int64
}

func (r *reader) Next(out topology.Output) error {
	n := slices.Min(r.next)
	if n >= r.limit {
		r.limit = r.dueBy(r.task.Now())
		if end, ok := r.end(); ok && n >= end {
			r.limit = end
			return topology.ErrEnd
		} else if ok {
			r.limit = min(r.limit, end)
		}
	}
	if n < r.limit {
		out.Row().Int(n).Emit()
		r.next[slices.Index(r.next, n)] += splits
	}
	return nil
}

func (s schedule) end() (records int64, ok bool) {
	if s.End == "" {
		return 0, false
	}
	text, _ := os.ReadFile(string(s.End)) // until it can be read, there is no end
	records, err := strconv.ParseInt(string(text), 10, 64)
	return records, err == nil
}

func (r *reader) Positions() map[string]string {
	positions := map[string]string{}
	for _, n := range r.next {
		positions[strconv.FormatInt(n%splits, 10)] = strconv.FormatInt(n, 10)
	}
	return positions
}

// nth picks records at regular intervals, such as each 50th. With an interval of 0 it picks none.
func nth(n, every int64) bool { return every > 0 && n%every == every-1 }

// relay passes records on, so that trees span workers.
type relay struct {
	// Poison names a file. While that exists, the relay turns some records into dead letters.
	Poison topology.Path `json:"poison"`
	// DropEvery makes it ack, without passing on, one record in so many.
	DropEvery int64 `json:"drop_every"`
}

func (relay) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Fields("n"), nil
}

func (r relay) OpenBolt(topology.Task) (topology.Bolt, error) {
	return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
		n := in.Int("n")
		if err := r.check(n); err != nil {
			return err
		}
		if !nth(n, r.DropEvery) {
			out.Row().Int(n).Emit()
		}
		return nil
	}), nil
}

func (r relay) check(n int64) error {
	if nth(n, poisonEvery) && exists(string(r.Poison)) {
		return errPoisoned
	}
	return nil
}

// sink notes each record's number and time of arrival, before the ack, where kill -9 cannot undo it.
type sink struct {
	Dir topology.Path `json:"dir"`
}

const arrivalSize = 16

func (sink) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, nil
}

func (s sink) OpenBolt(task topology.Task) (topology.Bolt, error) {
	f, err := os.OpenFile(arrivalsFile(string(s.Dir), task.Index()), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	return arrivals{f}, err
}

func arrivalsFile(dir string, task int) string { return fmt.Sprintf("%s/arrivals-%d", dir, task) }

type arrivals struct{ *os.File }

func (a arrivals) Execute(in topology.Tuple, _ topology.Output) error {
	var record [arrivalSize]byte
	binary.LittleEndian.PutUint64(record[:], uint64(in.Int("n")))
	binary.LittleEndian.PutUint64(record[8:], uint64(time.Now().UnixNano()))
	_, err := a.Write(record[:])
	return topology.Transient(err)
}
