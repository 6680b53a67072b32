package dataplane

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

func (s *simulation) stateless(execute func(topology.Task, topology.Tuple, topology.Output) error) func(topology.Task) (topology.Bolt, error) {
	return func(t topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			s.work(t)
			return execute(t, in, out)
		}), nil
	}
}

// relay fails after it has emitted.
func (s *simulation) relay(_ topology.Task, in topology.Tuple, out topology.Output) error {
	out.Row().Tuple(in).Emit()
	return s.mayFail(recordOf(in))
}

func (s *simulation) screen(_ topology.Task, in topology.Tuple, out topology.Output) error {
	err := s.validate(recordOf(in))
	if err == nil {
		out.Row().Tuple(in).Emit()
	}
	return err
}

// openStore picks one of two sinks that take no part in checkpoints.
func (s *simulation) openStore() func(topology.Task) (topology.Bolt, error) {
	if s.oneIn(3) {
		return s.stateless(func(t topology.Task, in topology.Tuple, _ topology.Output) error { return s.write(t, recordOf(in)) })
	}
	return func(t topology.Task) (topology.Bolt, error) { return &batcher{simulation: s, task: t}, nil }
}

func (s *simulation) write(t topology.Task, r record) error {
	err := s.mayFail(r)
	if err == nil && !s.current.process.dead {
		s.written[t.Component()][r]++
	}
	return err
}

// batcher holds tuples in batches, and writes each from a goroutine of its own.
type batcher struct {
	*simulation
	task topology.Task
	// open is nil until a tuple comes.
	open *heldRecords
}

type heldRecords struct {
	topology.HeldBatch
	records []record
}

func (b *batcher) Execute(in topology.Tuple, _ topology.Output) error {
	b.work(b.task)
	// In a flood, most tuples are written at once, which leaves the batches sparse.
	if b.flood && !b.oneIn(1+int(recordOf(in))/1000%8) {
		return b.write(b.task, recordOf(in))
	}
	if b.open == nil {
		batch := new(heldRecords)
		b.open = batch
		b.current.process.Go(func() { b.writeLater(batch) })
	}
	b.open.Add(in)
	b.open.records = append(b.open.records, recordOf(in))
	return nil
}

func (b *batcher) writeLater(batch *heldRecords) {
	if !b.dawdle(batch) {
		return
	}
	b.open = nil
	if !b.dawdle(batch) {
		return
	}
	for i, r := range batch.records {
		if err := b.write(b.task, r); err != nil {
			batch.Fail(i, err)
		} else if b.oneIn(b.rarer(50)) {
			batch.Ack(i)
		}
	}
	b.effects[writtenBatches]++
	batch.AckRest()
}

// dawdle waits a while, and may extend the batch. It reports false if the task is stopped.
func (b *batcher) dawdle(batch *heldRecords) bool {
	if b.oneIn(b.rarer(8)) {
		batch.Extend()
	}
	return b.sleep(b.task.Context(), b.spread(60*time.Millisecond))
}

func line(values ...any) string { return strings.TrimSuffix(fmt.Sprintln(values...), "\n") }

// gatherer holds tuples, and passes them on in batches in which each is anchored to all.
type gatherer struct {
	*simulation
	task topology.Task
	held []*topology.Held
}

// flushingGatherer lets go of its tuples before a checkpoint, which otherwise stores them.
type flushingGatherer struct{ *gatherer }

// remoteGatherer settles each tuple from another goroutine, as a shell bolt does.
type remoteGatherer struct{ *gatherer }

// openGatherer picks one of the three kinds.
func (s *simulation) openGatherer() func(topology.Task) (topology.Bolt, error) {
	kind := s.IntN(3)
	if s.flood {
		kind = s.IntN(2)
	}
	return func(t topology.Task) (topology.Bolt, error) {
		g := &gatherer{simulation: s, task: t}
		return []topology.Bolt{g, flushingGatherer{g}, remoteGatherer{g}}[kind], nil
	}
}

func (g remoteGatherer) Execute(in topology.Tuple, _ topology.Output) error {
	g.work(g.task)
	h := in.Hold()
	g.current.process.Go(func() {
		if g.sleep(g.task.Context(), g.spread(50*time.Millisecond)) {
			if g.oneIn(10) {
				h.Extend()
			}
			h.Output().Row().Tuple(h.Tuple).Emit()
			g.work(g.task)
			g.settle(h)
		}
	})
	return nil
}

func (g *gatherer) Execute(in topology.Tuple, out topology.Output) error {
	g.work(g.task)
	// After a hold, a spout's records share no trees for a long time.
	if g.flood && !g.oneIn(20_000) {
		out.Row().Tuple(in).Emit()
		return nil
	}
	g.held = append(g.held, in.Hold())
	if len(g.held) == 4 {
		g.release(out)
	}
	return nil
}

func (g *gatherer) Tick(_ time.Time, out topology.Output) error {
	g.release(out)
	return nil
}

func (g flushingGatherer) Flush(out topology.Output) error {
	if err := g.mayBeDown(300); err != nil {
		return err
	}
	g.release(out)
	return nil
}

func (g *gatherer) release(out topology.Output) {
	for _, h := range g.held {
		out.Anchor(g.held...).Row().Tuple(h.Tuple).Emit()
	}
	for _, h := range g.held {
		g.settle(h)
	}
	g.held = nil
}

// settle now and then forgets the tuple, which then times out.
func (g *gatherer) settle(h *topology.Held) {
	if r := recordOf(h.Tuple); g.oneIn(1000) && !g.failedOnce[r] {
		g.failedOnce[r] = true
		g.effects[forgottenTuples]++
	} else if err := g.mayFail(r); err != nil {
		h.Fail(err)
	} else {
		h.Ack()
	}
}

// ranker numbers the records of each key, and keeps each until a timer in event time gives it up. It fails after
// it has changed its state and emitted.
type ranker struct {
	*simulation
	task   topology.Task
	counts *topology.State[int]
	kept   *topology.Table[int64, int64]
	timers *topology.Timers
	// seen is the watermark that the last tuple met, and failing says that the last timer failed.
	seen    time.Time
	failing bool
}

func (s *simulation) openRanker(t topology.Task) (topology.Bolt, error) {
	k := &ranker{simulation: s, task: t, counts: topology.NewState[int](t, "counts"), kept: topology.NewTable[int64, int64](t, "kept")}
	k.timers = topology.NewTimers(t, "due", topology.Watermarks, k.fire)
	return k, nil
}

func (k *ranker) fire(key topology.Tuple, at time.Time, out topology.Output) error {
	k.work(k.task)
	id, _ := k.kept.Get(key, at.UnixMilli())
	k.kept.Delete(key, at.UnixMilli())
	out.Emit(line("due", id))
	err := k.mayBeDown(200)
	k.failing = err != nil
	return err
}

func (k *ranker) Execute(in topology.Tuple, out topology.Output) error {
	const keepFor = 60 * time.Millisecond
	k.work(k.task)
	// Under one watermark, a late tuple may have set a timer that is due at once. What a stopped task does is not kept.
	watermark, stopped := k.task.Watermark(), k.task.Context().Err() != nil
	if !watermark.Equal(k.seen) && !watermark.Equal(topology.EndOfTime) && !stopped && k.timersAreDue() {
		k.failf("out of order: task %d was given %v while a timer was due", k.task.ID(), in)
	}
	k.seen = k.task.Watermark()
	r, count := recordOf(in), k.counts.At(in)
	*count++
	out.Emit(line("rank", r.key(), *count))
	due := r.time().Add(keepFor)
	k.kept.Set(in, due.UnixMilli(), int64(r))
	k.timers.Set(in, due)
	return k.validate(r)
}

// Flush comes before each checkpoint.
func (k *ranker) Flush(topology.Output) error {
	if k.timersAreDue() {
		k.effects[interruptedFirings]++
	}
	return nil
}

// timersAreDue leaves out those that wait behind one that is failing.
func (k *ranker) timersAreDue() bool {
	for key := range k.counts.All() {
		for due := range k.kept.All(key) {
			if due <= k.task.Watermark().UnixMilli() && !k.failing {
				return true
			}
		}
	}
	return false
}

// refusedMark starts a line that the outside system will not take.
const refusedMark = "!"

// publisher is a Committer. Its Execute never fails or holds a tuple.
type publisher struct {
	*simulation
	task    topology.Task
	pending []byte
}

func (s *simulation) openPublisher(t topology.Task) (topology.Bolt, error) {
	return &publisher{simulation: s, task: t}, s.mayBeDown(100)
}

func (p *publisher) Execute(in topology.Tuple, _ topology.Output) error {
	p.work(p.task)
	if in.Source() == "window" {
		p.pending = fmt.Appendln(p.pending, "window", in.Int("key"), in.Time("start").UnixMilli(), in.Int("count"), in.Int("sum_id"))
		return nil
	}
	text := in.String("line")
	if id, ok := strings.CutPrefix(text, "due "); ok && p.unpublishable(parseRecord(id)) && (!p.fixed || p.oneIn(2)) {
		text = refusedMark + text
	}
	p.pending = fmt.Appendln(p.pending, text)
	return nil
}

func (p *publisher) Prepare() (data []byte, _ error) {
	data, p.pending = p.pending, nil
	return data, p.mayBeDown(1000)
}

// Commit may fail before the batch is published, or after.
func (p *publisher) Commit(ctx context.Context, batch topology.Batch) error {
	p.sleep(ctx, p.spread(20*time.Millisecond))
	lines, refusals := partLines(batch)
	if len(refusals) > 0 && batch.Checkpoint > p.published[batch.Shard] {
		if err := batch.Refuse(ctx, refusals); err != nil {
			return err
		}
		p.effects[refusedRecords] += len(refusals)
	}
	if p.current.process.dead || p.now.Before(p.sinkDownUntil) || p.oneIn(50) {
		return errUnlucky
	}
	if batch.Checkpoint > p.published[batch.Shard] {
		p.published[batch.Shard] = batch.Checkpoint
		p.publish(batch, lines)
	} else {
		p.effects[repeatedBatches]++
	}
	if p.oneIn(50) {
		return errUnlucky
	}
	return nil
}

// partLines divides a batch into what can be published and what cannot.
func partLines(batch topology.Batch) (lines []string, refusals []topology.Refusal) {
	for text := range strings.Lines(string(batch.Data)) {
		text, refused := strings.CutPrefix(strings.TrimSpace(text), refusedMark)
		if refused {
			packed := string(wire.AppendString(nil, text))
			refusals = append(refusals, topology.Refusal{Source: "rank", Stream: topology.DefaultStream, Fields: []string{"line"}, Packed: packed, Cause: errBad})
		} else {
			lines = append(lines, text)
		}
	}
	return lines, refusals
}
