package jobtest_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
	"golang.org/x/sync/errgroup"
)

// This file runs each case of contract_cases_test.go twice, through this package's drivers and through a real worker,
// and holds both to the one result that the case expects.

// contractCase has either a spout or a bolt. Both declare the streams "default" and "side", and "picked", which
// the two tasks of "picker" read with the direct grouping. Each stream has one field.
type contractCase struct {
	name string
	// under is all the guarantees if it is empty.
	under []topology.Guarantee
	halt  bool
	spout func(topology.Task, *probe) (topology.Spout, error)
	bolt  func(topology.Task, *probe) (topology.Bolt, error)
	// input has the field "word" of the bolt's tuples. The field "at" numbers them. Some tuple must succeed, since a
	// worker takes a bolt that only fails to be waiting out an outage, and keeps retrying.
	input           []string
	stateful, ticks bool
	want            result
}

// result is what can be seen of a spout or bolt from outside.
type result struct {
	// emitted is what reached the bolts downstream, in order within each stream. They fail the first "poison" that they get.
	emitted []string
	// failed has the bolt's inputs that were not acked, and rejected the spout's dead letters.
	failed, rejected []string
	// notes is what the case's own code has noted, sorted.
	notes []string
	// errors has a part of each error that did not stop the topology.
	errors []string
	// fatal is a part of the error that did. Nothing else is then compared.
	fatal string
}

// probe gathers the result of one run.
type probe struct {
	mu   sync.Mutex
	got  result
	seen map[string]bool
}

func (p *probe) add(list *[]string, item string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*list = append(*list, item)
}

func (p *probe) note(format string, args ...any) { p.add(&p.got.notes, fmt.Sprintf(format, args...)) }

// first reports whether this is the run's first call with that key.
func (p *probe) first(key string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	seen := p.seen[key]
	p.seen[key] = true
	return !seen
}

var errPoison = errors.New("poisoned")

// receive is what the bolts downstream do with a tuple.
func (p *probe) receive(stream string, taskIndex int, value any) error {
	text := fmt.Sprint(value)
	switch stream {
	case "side":
		text = "side: " + text
	case "picked":
		text = fmt.Sprintf("picked %d: %s", taskIndex, text)
	}
	p.add(&p.got.emitted, text)
	if value == "poison" && p.first("poison") {
		return errPoison
	}
	return nil
}

func TestTheKitAndTheWorkerKeepOneContract(t *testing.T) {
	engines := map[string]func(contractCase, topology.Config, *probe) error{"kit": runInKit, "worker": runInWorker}
	// Most of a worker's run is the pause before a retry, so many more go at once than t.Parallel would allow.
	var runs errgroup.Group
	runs.SetLimit(32)
	for _, c := range slices.Concat(boltCases(), spoutCases()) {
		if len(c.under) == 0 {
			c.under = []topology.Guarantee{topology.AtMostOnce, topology.AtLeastOnce, topology.ExactlyOnce}
		}
		for _, guarantee := range c.under {
			config := topology.Config{Guarantee: guarantee, MaxAttempts: 2, CheckpointInterval: topology.Duration(10 * time.Millisecond)}
			if c.halt {
				config.OnFailure = topology.Halt
			}
			for engine, run := range engines {
				runs.Go(func() error {
					t.Run(fmt.Sprintf("%s/%s/%s", c.name, guarantee, engine), func(t *testing.T) {
						p := &probe{seen: map[string]bool{}}
						err := run(c, config, p)
						compare(t, p.got, err, c.want)
					})
					return nil
				})
			}
		}
	}
	check(t, runs.Wait())
}

func compare(t *testing.T, got result, fatal error, want result) {
	t.Helper()
	if want.fatal != "" {
		wantError(t, fatal, want.fatal)
		return
	}
	check(t, fatal)
	stream := func(emitted string) string { return emitted[:strings.Index(emitted, ":")+1] }
	slices.SortStableFunc(got.emitted, func(a, b string) int { return cmp.Compare(stream(a), stream(b)) })
	slices.Sort(got.failed)
	slices.Sort(got.notes)
	for i, text := range got.errors {
		if part := slices.IndexFunc(want.errors, func(part string) bool { return strings.Contains(text, part) }); part >= 0 {
			got.errors[i] = want.errors[part]
		}
	}
	got.errors = slices.DeleteFunc(got.errors, func(text string) bool { return strings.Contains(text, errPoison.Error()) })
	got.errors = slices.Compact(slices.Sorted(slices.Values(got.errors)))
	want.errors = slices.Sorted(slices.Values(want.errors))
	if got, want := fmt.Sprintf("%+q", got), fmt.Sprintf("%+q", want); got != want {
		t.Errorf("{emitted failed rejected notes errors fatal}\n got %s\nwant %s", got, want)
	}
}

const contractTick = time.Millisecond

var quiet = slog.New(slog.DiscardHandler)

var byWord = topology.Input{From: "source", Grouping: topology.ByFields, Fields: []string{"word"}}

// runInWorker returns the error that failed the topology.
func runInWorker(c contractCase, config topology.Config, p *probe) error {
	b := topology.New("contract")
	b.Config = config
	if c.spout != nil {
		b.Spout("it", func(task topology.Task) (topology.Spout, error) { return c.spout(task, p) }).
			Fields("v").Stream("side", "v").Stream("picked", "v")
	} else {
		b.Spout("source", func(topology.Task) (topology.Spout, error) { return &source{words: c.input, probe: p}, nil }).
			Fields("word", "at").EventTime(topology.EventTime{Field: "at", Lag: topology.Duration(time.Hour)})
		node := b.Bolt("it", func(task topology.Task) (topology.Bolt, error) { return c.bolt(task, p) }).
			Read(byWord).Fields("v").Stream("side", "v").Stream("picked", "v")
		if c.stateful {
			node.Stateful()
		}
		if c.ticks {
			node.Tick(contractTick)
		}
	}
	receiver := func(task topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			return p.receive(in.Stream(), task.Index(), in.At(0).Any())
		}), nil
	}
	b.Bolt("reader", receiver).Shuffle("it").Read(topology.Input{From: "it", Stream: "side"})
	b.Bolt("picker", receiver).Parallelism(2).Read(topology.Input{From: "it", Stream: "picked", Grouping: topology.Direct})
	built, err := b.Build()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	outcome, err := local.Run(ctx, built, local.Options{Log: quiet})
	if ctx.Err() != nil {
		return errors.New("the topology did not end")
	}
	p.got.errors = outcome.Errors
	for _, letter := range outcome.DeadLetters {
		if letter.Rejected {
			p.add(&p.got.rejected, fmt.Sprintf("%s", letter.Values["raw"]))
		} else {
			p.add(&p.got.failed, fmt.Sprint(letter.Values["word"]))
		}
	}
	if config.Guarantee == topology.AtMostOnce {
		// Nobody hears which tuples failed, but they are counted. The cases all call them "bad".
		p.got.failed = slices.Repeat([]string{"bad"}, int(outcome.Counts["it"].Failed))
	}
	return err
}

// source gives a bolt its input. As a Dropper it hears of each failure at once, and nothing is replayed.
type source struct {
	words []string
	probe *probe
}

func (s *source) Next(out topology.Output) error {
	for i, word := range s.words {
		out.WithID(i).Emit(word, i)
	}
	return topology.ErrEnd
}

func (s *source) Drop(id any, _ error) { s.probe.add(&s.probe.got.failed, s.words[id.(int)]) }

// runInKit does by hand what a worker decides: it makes the calls in the same order, and again after an error.
func runInKit(c contractCase, config topology.Config, p *probe) error {
	k := &kitRun{probe: p}
	options := []jobtest.Option{
		jobtest.Named("it"), jobtest.Config(config), jobtest.Logger(quiet),
		jobtest.Fields("v"), jobtest.Stream("side", "v"), jobtest.Stream("picked", "v"), jobtest.DirectTo("picker", "picked", 2),
	}
	if c.spout != nil {
		k.driveSpout(c, options)
	} else {
		k.driveBolt(c, options)
	}
	return k.fatal
}

type kitRun struct {
	*probe
	fatal error
}

func (k *kitRun) report(errs ...error) {
	for _, err := range errs {
		if topology.IsFatal(err) {
			k.fatal = cmp.Or(k.fatal, err)
		} else if err != nil {
			k.add(&k.got.errors, err.Error())
		}
	}
}

// retry makes a call until it succeeds, and reports whether it has.
func (k *kitRun) retry(call func() error) bool {
	for range 3 {
		err := call()
		k.report(err)
		if err == nil || k.fatal != nil {
			return k.fatal == nil
		}
	}
	return false
}

func (k *kitRun) deliver(task topology.Task, e jobtest.Emit) error {
	return k.receive(e.Stream, slices.Index(task.Tasks("picker"), e.Task), e.Values[0])
}

func (k *kitRun) driveBolt(c contractCase, options []jobtest.Option) {
	options = append(options, jobtest.Read(byWord, "word", "at"))
	if c.stateful {
		options = append(options, jobtest.Stateful())
	}
	if c.ticks {
		options = append(options, jobtest.Tick(contractTick))
	}
	var d *jobtest.BoltDriver
	if !k.retry(func() (err error) {
		d, err = jobtest.Bolt(func(task topology.Task) (topology.Bolt, error) { return c.bolt(task, k.probe) }, options...)
		return err
	}) {
		return
	}
	var inputs []*jobtest.Input
	for i, word := range c.input {
		inputs = append(inputs, d.Feed(word, i))
	}
	k.retry(func() error { return d.Advance(contractTick) })
	k.retry(d.Flush)
	k.retry(d.Finish)
	for _, in := range inputs {
		k.report(in.Wait())
	}
	k.report(d.Close())
	k.report(d.Reported()...)
	var poisoned []*jobtest.Input
	for _, e := range d.Take() {
		if k.deliver(d.Task(), e) != nil && e.Tracked {
			poisoned = e.Anchors
		}
	}
	for i, in := range inputs {
		if in.Outcome() != jobtest.Acked || slices.Contains(poisoned, in) {
			k.add(&k.got.failed, c.input[i])
		}
	}
}

func (k *kitRun) driveSpout(c contractCase, options []jobtest.Option) {
	var d *jobtest.SpoutDriver
	if !k.retry(func() (err error) {
		d, err = jobtest.Spout(func(task topology.Task) (topology.Spout, error) { return c.spout(task, k.probe) }, options...)
		return err
	}) {
		return
	}
	for again := true; again && k.fatal == nil; {
		emits, err := d.Drain()
		k.report(err)
		again = err != nil
		for _, e := range emits {
			if k.deliver(d.Task(), e) != nil && e.Tracked {
				k.report(d.Fail(e.ID))
				again = true
			}
		}
	}
	if _, resumes := d.Instance().(topology.Resumer); resumes {
		_, err := d.SavePositions()
		k.report(err)
	}
	k.report(d.AckAll(), d.Close())
	k.report(d.Reported()...)
	for _, r := range d.Rejected() {
		k.add(&k.got.rejected, r.Raw)
	}
}
