package chaos

import (
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

// AddComponents adds those of the topology under test, which only a chaos cluster's nodes and workers have.
func AddComponents(c specfile.Catalog) {
	c.Spouts["chaos-source"] = func() topology.SpoutType { return new(schedule) }
	c.Bolts["chaos-relay"] = func() topology.BoltType { return new(relay) }
	c.Bolts["chaos-sink"] = func() topology.BoltType { return new(sink) }
}

// schedule is a spout like a log that others write: record n exists from its due time on, whether or
// not anything reads it. So a record's delay at the sink measures a pause and a replay alike.
type schedule struct {
	// Start is in Unix nanoseconds, and Rate in records a second.
	Start int64 `json:"start"`
	Rate  int64 `json:"rate"`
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

// OpenSpout makes each task a split, since the number of tasks never changes.
func (s schedule) OpenSpout(task topology.Task) (topology.Spout, error) {
	r := &reader{schedule: s, task: task, split: strconv.Itoa(task.Index()), next: int64(task.Index())}
	var err error
	if position, ok := task.Position(r.split); ok {
		r.next, err = strconv.ParseInt(position, 10, 64)
	}
	return r, err
}

type reader struct {
	schedule
	task  topology.Task
	split string
	next  int64
}

func (r *reader) Next(out topology.Output) error {
	if !r.task.Now().Before(r.due(r.next)) {
		out.Row().Int(r.next).Emit()
		r.next += int64(r.task.Count())
	}
	return nil
}

func (r *reader) Positions() map[string]string {
	return map[string]string{r.split: strconv.FormatInt(r.next, 10)}
}

// relay passes records on, so that trees span workers.
type relay struct {
	// DropEvery makes it ack, without passing on, one record in so many.
	DropEvery int64 `json:"drop_every"`
}

func (relay) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Fields("n"), nil
}

func (r relay) OpenBolt(topology.Task) (topology.Bolt, error) {
	return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
		if n := in.Int("n"); r.DropEvery == 0 || n%r.DropEvery != r.DropEvery-1 {
			out.Row().Int(n).Emit()
		}
		return nil
	}), nil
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
