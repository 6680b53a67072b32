package eventtime

import (
	"fmt"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// model runs a topology's event time with no goroutine, so that a test chooses the order of every step:
//
//	in ─▶ relay ─▶ parse ─▶ window
//	 └──────────────▲
//
// Any tuple may go to any executor of the next bolt, which may hold it. The time is set on parse, or else on the spout.
type model struct {
	t      *rapid.T
	plan   *plan.Plan
	now    time.Time
	spouts []*modelSpout
	bolts  []*modelBolt
	// queues has the channel from each executor to each other.
	queues  map[[2]int]*[]message
	ends    [][2]int
	samples []*frame.Frame
}

type modelSpout struct {
	*Spout
	emitted uint64
}

type modelBolt struct {
	*Inputs
	held      []heldRecord
	reached   *watermark.Marks
	watermark int64
}

// message is a record, unless it has marks.
type message struct {
	marks  *watermark.Marks
	origin host.Origin
	time   int64
	// dropped says that parse will not emit for it.
	dropped bool
}

type heldRecord struct {
	message
	at *watermark.Marks
}

const modelIdle = time.Second

// shape has the numbers of executors.
type shape struct {
	spouts, relays, parsers, windows int
	lag                              int64
	timeOnSpout                      bool
}

func drawShape(t *rapid.T) shape {
	width := rapid.IntRange(1, 3)
	return shape{
		spouts: width.Draw(t, "spouts"), relays: width.Draw(t, "relays"), parsers: width.Draw(t, "parsers"), windows: width.Draw(t, "windows"),
		lag: rapid.SampledFrom([]int64{0, 7}).Draw(t, "lag"),
	}
}

func newModel(t *rapid.T, s shape, from *manifest.Checkpoint) *model {
	b := topology.New("model")
	nothing := func(topology.Tuple, topology.Output) error { return nil }
	in := b.Spout("in", func(topology.Task) (topology.Spout, error) { return nil, nil }).Fields("ts").Parallelism(s.spouts)
	b.BoltFunc("relay", nothing).Shuffle("in").Fields("ts").Parallelism(s.relays)
	parse := b.BoltFunc("parse", nothing).Shuffle("relay").Shuffle("in").Fields("ts").Parallelism(s.parsers)
	b.BoltFunc("window", nothing).Shuffle("parse").Parallelism(s.windows)
	settings := topology.EventTime{Field: "ts", Lag: topology.Duration(time.Duration(s.lag) * time.Millisecond), Idle: topology.Duration(modelIdle)}
	if s.timeOnSpout {
		in.EventTime(settings)
	} else {
		parse.EventTime(settings)
	}
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	m := &model{t: t, plan: plan.New(built.Spec, built.Code), now: time.UnixMilli(2e12), queues: map[[2]int]*[]message{}}
	for _, e := range m.plan.Executors[:m.plan.FirstAcker] {
		if m.plan.ComponentOf[e.ID].IsSpout() {
			m.spouts = append(m.spouts, &modelSpout{Spout: NewSpout(m.plan, e, from, m.now)})
			continue
		}
		m.bolts = append(m.bolts, &modelBolt{Inputs: NewInputs(m.plan, e, from, m.now), reached: &watermark.Marks{Mark: watermark.Start}, watermark: state.Never})
		for _, sender := range m.plan.ComponentOf[e.ID].Senders {
			m.ends = append(m.ends, [2]int{sender, e.ID})
			m.queues[[2]int{sender, e.ID}] = new([]message)
		}
	}
	return m
}

func (m *model) clock() time.Time { return m.now }

func (m *model) outOf(executor int) (queues []*[]message) {
	for _, ends := range m.ends {
		if ends[0] == executor {
			queues = append(queues, m.queues[ends])
		}
	}
	return queues
}

func (m *model) send(executor int, record message) {
	queues := m.outOf(executor)
	q := queues[rapid.IntRange(0, len(queues)-1).Draw(m.t, "path")]
	*q = append(*q, record)
}

func (m *model) broadcast(executor int, marks *watermark.Marks) {
	read, err := frame.ReadMarks(frame.AppendMarks(nil, marks))
	if err != nil {
		m.t.Fatal(err)
	}
	for _, q := range m.outOf(executor) {
		// As in the exchange, a marker replaces one just before it.
		if n := len(*q); n > 0 && (*q)[n-1].marks != nil {
			*q = (*q)[:n-1]
		}
		*q = append(*q, message{marks: read})
	}
}

// read has a spout emit the next record of a split.
func (m *model) read(spout int, split string, at int64, dropped bool) {
	s := m.spouts[spout]
	s.emitted++
	s.tasks[0].Reading(split, m.clock)
	m.send(spout, message{origin: s.tasks[0].Record(wire.AppendInt(nil, at), s.component.TimeFields[0], m.now), time: at, dropped: dropped})
}

// deliver hands over the first message of a channel, if it has one.
func (m *model) deliver(ends [2]int) {
	q, b := m.queues[ends], m.bolts[ends[1]-len(m.spouts)]
	if len(*q) == 0 {
		return
	}
	next := (*q)[0]
	*q = (*q)[1:]
	switch {
	case next.marks != nil:
		b.Receive(slices.Index(b.component.Senders, ends[0]), next.marks)
		b.watermark = max(b.watermark, b.Mark.Time)
	case b.component.ID != "window":
		b.held = append(b.held, heldRecord{next, b.reached})
	case next.time < b.watermark:
		m.t.Fatalf("%d is late at %d", next.time, b.watermark)
	}
}

// release has a bolt emit for one of the tuples that it holds.
func (m *model) release(b *modelBolt, i int) {
	record := b.held[i].message
	b.held = slices.Delete(b.held, i, i+1)
	if record.dropped && b.component.ID == "parse" {
		return
	}
	if b.Finder != nil {
		b.Finder.Observe(record.origin, wire.AppendInt(nil, record.time), 0, m.now.UnixMilli())
	}
	m.send(b.executor.ID, record)
}

// advance has an executor send its marks and its samples.
func (m *model) advance(executor int) {
	if executor < len(m.spouts) {
		s := m.spouts[executor]
		marks, _ := s.Output(s.tasks, s.emitted, false, m.now)
		m.broadcast(executor, marks)
		return
	}
	b := m.bolts[executor-len(m.spouts)]
	b.reached, _ = b.Output(m.now)
	var earliest watermark.Earliest
	for _, h := range b.held {
		earliest.Add(h.at)
	}
	marks := b.reached.HeldTo(earliest.Marks)
	if b.Finder != nil {
		b.Finder.Report(marks, func(to int, round uint64, body []byte) {
			m.samples = append(m.samples, frame.New(frame.Header{Kind: frame.Samples, From: uint16(executor), To: uint16(to), Arg: round}, body))
		})
	}
	m.broadcast(executor, marks)
}

// returnSample hands over the first Samples frame between the same executors as some other.
func (m *model) returnSample(like *frame.Frame) {
	i := slices.IndexFunc(m.samples, func(f *frame.Frame) bool { return f.From == like.From && f.To == like.To })
	if err := m.spouts[like.To].TakeSamples(m.samples[i], m.now); err != nil {
		m.t.Fatal(err)
	}
	m.samples = slices.Delete(m.samples, i, i+1)
}

// stir takes some steps in the bolts and between them. One executor may be stuck meanwhile.
func (m *model) stir() {
	stuck := rapid.IntRange(-1, m.plan.FirstAcker-1).Draw(m.t, "stuck")
	for range rapid.IntRange(0, 3).Draw(m.t, "turns") {
		m.turn(stuck, func(n int) int { return rapid.IntRange(0, n).Draw(m.t, "some") })
	}
}

// turn lets every executor but one do some of what it can.
func (m *model) turn(stuck int, some func(of int) int) {
	for executor := range m.plan.FirstAcker {
		if executor == stuck {
			continue
		}
		for _, ends := range m.ends {
			if ends[1] == executor {
				for range some(len(*m.queues[ends])) {
					m.deliver(ends)
				}
			}
		}
		if executor >= len(m.spouts) {
			b := m.bolts[executor-len(m.spouts)]
			for range some(len(b.held)) {
				m.release(b, rapid.IntRange(0, len(b.held)-1).Draw(m.t, "held"))
			}
		}
		m.advance(executor)
	}
	for range some(len(m.samples)) {
		m.returnSample(rapid.SampledFrom(m.samples).Draw(m.t, "sample"))
	}
}

// settle runs until nothing is on its way.
func (m *model) settle() {
	for range 4 {
		m.turn(-1, func(n int) int { return n })
	}
}

func (m *model) wantWatermark(least, most int64) {
	for _, b := range m.bolts {
		if b.component.ID == "window" && (b.watermark < least || b.watermark > most) {
			m.t.Fatalf("the watermark is %d, and not from %d to %d", b.watermark, least, most)
		}
	}
}

// checkpoint lets the spouts pass a barrier at once, and the bolts when they have had all that is before it.
func (m *model) checkpoint() *manifest.Checkpoint {
	var shard manifest.Shard
	for _, s := range m.spouts {
		shard.Times = append(shard.Times, s.tasks[0].Save()...)
	}
	m.settle()
	for _, b := range m.bolts {
		shard.Times = append(shard.Times, b.Save()...)
	}
	return &manifest.Checkpoint{Shards: []manifest.Shard{shard}}
}

// input is some splits whose records are in order, within a lag.
type input struct {
	lag int64
	// front has the latest time of each split, and last the times of its records.
	front []int64
	last  [][]int64
}

func drawInput(t *rapid.T, lag int64) *input {
	front := rapid.SliceOfN(rapid.Int64Range(1000, 5000), 3, 5).Draw(t, "starts")
	return &input{lag: lag, front: front, last: make([][]int64, len(front))}
}

func splitName(split int) string { return fmt.Sprint("split ", split) }

func (in *input) open(m *model) {
	for split := range in.front {
		m.spouts[split%len(m.spouts)].tasks[0].Reading(splitName(split), m.clock)
	}
}

func (in *input) rest(m *model, split int) {
	m.spouts[split%len(m.spouts)].tasks[0].Idle(splitName(split), m.clock)
}

func (in *input) read(m *model, split int, dropped bool) {
	in.front[split] += rapid.Int64Range(0, 50).Draw(m.t, "step")
	at := in.front[split] - rapid.Int64Range(0, in.lag).Draw(m.t, "disorder")
	m.read(split%len(m.spouts), splitName(split), at, dropped)
	if !dropped {
		in.last[split] = append(in.last[split], at)
	}
}

// readSome reads runs of records from some splits, and drops a few.
func (in *input) readSome(m *model, splits ...int) {
	for range rapid.IntRange(1, 12).Draw(m.t, "runs") {
		split := rapid.SampledFrom(splits).Draw(m.t, "split")
		for range rapid.IntRange(1, 6).Draw(m.t, "records") {
			in.read(m, split, rapid.IntRange(0, 5).Draw(m.t, "dropped") == 5)
		}
		m.stir()
	}
}

func (in *input) all() (splits []int) {
	for split := range in.front {
		splits = append(splits, split)
	}
	return splits
}

// final returns the watermark that is due once every split is idle.
func (in *input) final() (least, most int64) {
	least, most = state.Never, state.Never
	for _, times := range in.last {
		if len(times) > 0 {
			least, most = max(least, times[len(times)-1]-in.lag), max(most, slices.Max(times)-in.lag)
		}
	}
	return least, most
}
