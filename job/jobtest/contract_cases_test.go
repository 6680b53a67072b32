package jobtest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// Short names for what every case spells out.
type (
	tuple  = topology.Tuple
	output = topology.Output
	words  = []string
)

var (
	atMostOnce    = []topology.Guarantee{topology.AtMostOnce}
	atLeastOnce   = []topology.Guarantee{topology.AtLeastOnce}
	exactlyOnce   = []topology.Guarantee{topology.ExactlyOnce}
	noCheckpoints = slices.Concat(atMostOnce, atLeastOnce)
	withState     = slices.Concat(atMostOnce, exactlyOnce)
)

// mistakes are the emits that neither a spout nor a bolt may make, by a part of their error.
var mistakes = map[string]func(output){
	"emitted 2 values":          func(out output) { out.Emit(1, 2) },
	"emitted 0 values":          func(out output) { out.Row().Emit() },
	"does not declare":          func(out output) { out.Stream("other").Emit(1) },
	`cannot emit field "v"`:     func(out output) { out.Emit(make(chan int)) },
	"is not exported":           func(out output) { out.Emit(struct{ hidden int }{1}) },
	"the limit is 8388608":      func(out output) { out.Emit(tooLarge) },
	"without naming a task":     func(out output) { out.Stream("picked").Emit(1) },
	"does not read stream":      func(out output) { out.Stream("picked").Direct(1).Emit(1) },
	`not read stream "default"`: func(out output) { out.Direct(4).Emit(1) },
	"which is no task id":       func(out output) { out.Stream("picked").Direct(-1).Emit(1) },
}

var tooLarge = make([]byte, 8<<20)

// boltMistakes are those that only a bolt can make.
var boltMistakes = map[string]func(output){
	"only a spout can do": func(out output) { out.WithID(1).Emit(1) },
	"which is for spouts": func(out output) { out.Reject(nil, errBroken) },
	"another task holds":  func(out output) { out.Anchor(heldElsewhere()).Emit(1) },
}

func heldElsewhere() (held *topology.Held) {
	d, _ := jobtest.BoltFunc(func(in tuple, _ output) error {
		held = in.Hold()
		return nil
	}, jobtest.From("in"))
	defer d.Close()
	d.Feed()
	return held
}

// scripted is a bolt whose methods, but for Tick, do nothing unless they are set.
type scripted struct {
	topology.BoltFunc
	tick, flush, finish func(output) error
}

func (s scripted) Tick(_ time.Time, out output) error { return s.tick(out) }
func (s scripted) Flush(out output) error             { return callIfSet(s.flush, out) }
func (s scripted) Finish(out output) error            { return callIfSet(s.finish, out) }

func callIfSet(f func(output) error, out output) error {
	if f == nil {
		return nil
	}
	return f(out)
}

type openBolt = func(topology.Task, *probe) (topology.Bolt, error)

func plain(execute topology.BoltFunc) openBolt {
	return func(topology.Task, *probe) (topology.Bolt, error) { return execute, nil }
}

// echo emits each word, and then does something more with the word "bad".
func echo(onBad topology.BoltFunc) openBolt {
	return plain(func(in tuple, out output) error {
		out.Emit(in.String("word"))
		if in.String("word") == "bad" {
			return onBad(in, out)
		}
		return nil
	})
}

// counting counts each word, and then does something more with the word "bad". It emits the counts at the end.
func counting(onBad topology.BoltFunc) openBolt {
	return func(task topology.Task, _ *probe) (topology.Bolt, error) {
		counts := topology.NewState[int](task, "counts")
		return scripted{
			BoltFunc: func(in tuple, out output) error {
				*counts.At(in)++
				if in.String("word") == "bad" {
					return onBad(in, out)
				}
				return nil
			},
			finish: func(out output) error { return emitCounts(counts, out) },
		}, nil
	}
}

func emitCounts(counts *topology.State[int], out output) error {
	all := map[string]int{}
	for key, n := range counts.All() {
		all[key.String("word")] = n
	}
	out.Emit(fmt.Sprint(all))
	return nil
}

// batching holds its tuples until it has two.
func batching(settle func(first, second *topology.Held, out output)) openBolt {
	return func(topology.Task, *probe) (topology.Bolt, error) {
		var held []*topology.Held
		return topology.BoltFunc(func(in tuple, out output) error {
			held = append(held, in.Hold())
			if len(held) == 2 {
				settle(held[0], held[1], out)
			}
			return nil
		}), nil
	}
}

type committer struct{ topology.BoltFunc }

func (committer) Prepare() ([]byte, error)                     { return nil, nil }
func (committer) Commit(context.Context, topology.Batch) error { return nil }

func boltCases() []contractCase {
	return slices.Concat(failureCases(), routeCases(), holdCases(), callCases(), openCases())
}

// failureCases has every way in which Execute can fail.
func failureCases() (cases []contractCase) {
	failures := map[string]topology.BoltFunc{
		"broken":               func(tuple, output) error { return errBroken },
		"does not parse":       func(tuple, output) error { return topology.BadRecord(errors.New("does not parse")) },
		"panic: oh":            func(tuple, output) error { panic("oh") },
		`asked for field "no"`: func(in tuple, _ output) error { in.Int("no"); return nil },
		"holds text, not":      func(in tuple, _ output) error { in.Int("word"); return nil },
		"held a copy":          func(in tuple, _ output) error { in.Clone().Hold(); return nil },
	}
	all := maps.Clone(mistakes)
	maps.Copy(all, boltMistakes)
	for text, mistake := range all {
		failures[text] = func(_ tuple, out output) error {
			mistake(out)
			return nil
		}
	}
	input, bad := words{"a", "bad", "a"}, words{"bad"}
	for text, fail := range failures {
		cases = append(cases, contractCase{
			name: "a failure undoes the state: " + text, under: withState, stateful: true, bolt: counting(fail), input: input,
			want: result{emitted: words{"map[a:2]"}, failed: bad, errors: words{text}},
		}, contractCase{
			name: "a failure undoes the emits: " + text, under: exactlyOnce, bolt: echo(fail), input: input,
			want: result{emitted: words{"a", "a"}, failed: bad, errors: words{text}},
		}, contractCase{
			name: "a failure leaves the emits: " + text, under: noCheckpoints, bolt: echo(fail), input: input,
			want: result{emitted: input, failed: bad, errors: words{text}},
		})
	}
	return append(cases, contractCase{
		name: "a fatal error", input: input,
		bolt: echo(func(tuple, output) error { return topology.Fatal(errBroken) }),
		want: result{fatal: "broken"},
	}, contractCase{
		name: "a panic with a fatal error", input: input,
		bolt: echo(func(tuple, output) error { panic(topology.Fatal(errBroken)) }),
		want: result{fatal: "panic: broken"},
	}, contractCase{
		name: "an Output is used after its call", input: words{"a", "bad"},
		bolt: func(topology.Task, *probe) (topology.Bolt, error) {
			var kept *output
			return topology.BoltFunc(func(_ tuple, out output) error {
				if kept == nil {
					kept = &out
				}
				kept.Emit("x")
				return nil
			}), nil
		},
		want: result{emitted: words{"x"}, failed: bad, errors: words{"used after its call returned"}},
	})
}

func routeCases() []contractCase {
	return []contractCase{{
		name: "streams and direct emits", input: words{"a", "b"},
		bolt: func(task topology.Task, p *probe) (topology.Bolt, error) {
			return topology.BoltFunc(func(in tuple, out output) error {
				var receivers []int
				to := task.Tasks("picker")[in.Int("at")]
				out.Stream("picked").Direct(to).Receivers(&receivers).Emit(in.Field("word"))
				out.Stream("side").Emit(in.Source())
				p.note("%v", slices.Equal(receivers, []int{to}))
				return nil
			}), nil
		},
		want: result{emitted: words{"picked 0: a", "picked 1: b", "side: source", "side: source"}, notes: words{"true", "true"}},
	}, {
		name: "a failure downstream fails the input", under: atLeastOnce, input: words{"a", "poison"}, bolt: echo(nil),
		want: result{emitted: words{"a", "poison"}, failed: words{"poison"}},
	}, {
		name: "an untracked emit fails nothing", under: noCheckpoints, input: words{"poison"},
		bolt: plain(func(in tuple, out output) error {
			out.Untracked().Emit(in.At(0))
			return nil
		}),
		want: result{emitted: words{"poison"}},
	}, {
		name: "TryEmit returns its mistake", input: words{"a"},
		bolt: plain(func(_ tuple, out output) error {
			out.Emit(out.Row().Bytes(tooLarge).TryEmit() != nil)
			return nil
		}),
		want: result{emitted: words{"true"}},
	}, {
		name: "the task's own Output is not part of a call", under: noCheckpoints, input: words{"a"},
		bolt: func(task topology.Task, _ *probe) (topology.Bolt, error) {
			return topology.BoltFunc(func(tuple, output) error {
				task.Output().Emit(1, 2)
				task.Output().Emit("poison")
				return nil
			}), nil
		},
		want: result{emitted: words{"poison"}, errors: words{"emitted 2 values"}},
	}}
}

func holdCases() []contractCase {
	input, bad := words{"a", "bad"}, words{"bad"}
	// onHeld holds each tuple, emits its word, and acks it unless that is "bad".
	onHeld := func(onBad func(*topology.Held, output) error) openBolt {
		return plain(func(in tuple, out output) error {
			held := in.Hold()
			held.Output().Emit(in.String("word"))
			if in.String("word") == "bad" {
				return onBad(held, out)
			}
			held.Ack()
			return nil
		})
	}
	failHeld := onHeld(func(held *topology.Held, out output) error {
		out.Emit("anchored")
		out.Untracked().Emit("untracked")
		held.Fail(errBroken)
		return nil
	})
	return []contractCase{{
		name: "a held tuple is acked from a goroutine", input: words{"a"},
		bolt: func(task topology.Task, _ *probe) (topology.Bolt, error) {
			return topology.BoltFunc(func(in tuple, _ output) error {
				held := in.Hold()
				task.Go(func() error {
					held.Extend()
					held.Output().Emit(held.String("word"))
					held.Ack()
					return nil
				})
				return nil
			}), nil
		},
		want: result{emitted: words{"a"}},
	}, {
		name: "failing a held tuple leaves its emits", under: noCheckpoints, input: input, bolt: failHeld,
		want: result{emitted: words{"a", "bad", "anchored", "untracked"}, failed: bad, errors: words{"broken"}},
	}, {
		name: "failing a held tuple undoes its emits", under: exactlyOnce, input: input, bolt: failHeld,
		want: result{emitted: words{"a"}, failed: bad, errors: words{"broken"}},
	}, {
		name: "an error after Hold undoes its emits", under: exactlyOnce, input: input,
		bolt: onHeld(func(held *topology.Held, _ output) error {
			held.Ack()
			return errBroken
		}),
		want: result{emitted: words{"a"}, failed: bad, errors: words{"broken"}},
	}, {
		name: "a mistaken emit turns an ack into a failure", input: input,
		bolt: plain(func(in tuple, _ output) error {
			held := in.Hold()
			if in.String("word") == "bad" {
				held.Output().Emit(1, 2)
			}
			held.Ack()
			return nil
		}),
		want: result{failed: bad, errors: words{"emitted 2 values"}},
	}, {
		name: "a second ack or fail is only reported", input: words{"a", "b"},
		bolt: batching(func(first, second *topology.Held, _ output) {
			first.Ack()
			first.Ack()
			second.Ack()
			second.Fail(errBroken)
		}),
		want: result{errors: words{`settled {word="a" at=0} from source twice`, `settled {word="b" at=1} from source twice`}},
	}, {
		name: "an emit is anchored too late", input: words{"a"},
		bolt: plain(func(in tuple, _ output) error {
			held := in.Hold()
			held.Ack()
			held.Output().Emit("late")
			return nil
		}),
		want: result{errors: words{"too late"}},
	}, {
		name: "a failure downstream fails every anchor", under: atLeastOnce, input: words{"a", "b"},
		bolt: batching(func(first, second *topology.Held, _ output) {
			first.Output().Anchor(second, first).Emit("poison")
			first.Ack()
			second.Ack()
		}),
		want: result{emitted: words{"poison"}, failed: words{"a", "b"}},
	}, {
		name: "Tick emits for held tuples", ticks: true, input: words{"a"},
		bolt: func(_ topology.Task, p *probe) (topology.Bolt, error) {
			var held *topology.Held
			return scripted{
				BoltFunc: func(in tuple, _ output) error {
					held = in.Hold()
					return nil
				},
				tick: func(out output) error {
					if held != nil && p.first("tick") {
						panic("oh")
					}
					if held != nil {
						out.Anchor(held).Emit(held.String("word"))
						held.Ack()
						held = nil
					}
					return nil
				},
			}, nil
		},
		want: result{emitted: words{"a"}, errors: words{"panic: oh"}},
	}}
}

// callCases are about Flush, Finish and timers.
func callCases() (cases []contractCase) {
	failures := map[string]func(output) error{
		"broken":           func(output) error { return errBroken },
		"panic: oh":        func(output) error { panic("oh") },
		"emitted 2 values": func(out output) error { out.Emit(1, 2); return nil },
	}
	for text, fail := range failures {
		for _, call := range []string{"Flush", "Finish", "a timer"} {
			// The call adds 10 to the count and emits the counts. It fails the first time, and has no effect after the second.
			bolt := func(task topology.Task, p *probe) (topology.Bolt, error) {
				counts := topology.NewState[int](task, "counts")
				add := func(out output) error {
					for key, n := range counts.All() {
						if n < 10 {
							*counts.At(key) += 10
							_ = emitCounts(counts, out)
							if p.first("call") {
								return fail(out)
							}
						}
					}
					return nil
				}
				timers := topology.NewTimers(task, "timers", topology.ProcessingTime, func(_ tuple, _ time.Time, out output) error { return add(out) })
				s := scripted{BoltFunc: func(in tuple, _ output) error {
					*counts.At(in)++
					if call == "a timer" {
						timers.Set(in, task.Now().Add(time.Hour))
					}
					return nil
				}}
				if call == "Flush" {
					s.flush = add
				} else {
					s.finish = add
				}
				return s, nil
			}
			cases = append(cases, contractCase{
				name: call + " is undone and called again: " + text, under: exactlyOnce, stateful: true, input: words{"a"}, bolt: bolt,
				want: result{emitted: words{"map[a:11]"}, errors: words{text}},
			}, contractCase{
				name: call + " is called again, and its emits stay: " + text, under: atMostOnce, stateful: true, input: words{"a"}, bolt: bolt,
				want: result{emitted: words{"map[a:11]", "map[a:11]"}, errors: words{text}},
			})
		}
	}
	return append(cases, contractCase{
		name: "the emits of a Finish with no state stay", input: words{"a"},
		bolt: func(_ topology.Task, p *probe) (topology.Bolt, error) {
			return scripted{BoltFunc: func(tuple, output) error { return nil }, finish: func(out output) error {
				out.Emit("end")
				if p.first("finish") {
					return errBroken
				}
				return nil
			}}, nil
		},
		want: result{emitted: words{"end", "end"}, errors: words{"broken"}},
	}, contractCase{
		name: "timers fire in order at the end, before Finish", under: withState, stateful: true, input: words{"a", "b"},
		bolt: func(task topology.Task, _ *probe) (topology.Bolt, error) {
			byData := topology.NewTimers(task, "data", topology.Watermarks, func(key tuple, at time.Time, out output) error {
				out.Emit(fmt.Sprint(key.String("word"), at.UnixMilli(), task.Watermark().Equal(topology.EndOfTime)))
				return nil
			})
			byClock := topology.NewTimers(task, "clock", topology.ProcessingTime, func(key tuple, at time.Time, out output) error {
				out.Emit(fmt.Sprint(key.String("word"), task.Now().Equal(at)))
				return nil
			})
			return scripted{
				BoltFunc: func(in tuple, _ output) error {
					byData.Set(in, time.UnixMilli(9-in.Int("at")))
					byClock.Set(in, task.Now().Add(time.Duration(1+in.Int("at"))*time.Hour))
					return nil
				},
				finish: func(out output) error {
					out.Emit("end")
					return nil
				},
			}, nil
		},
		want: result{emitted: words{"b8 true", "a9 true", "atrue", "btrue", "end"}},
	})
}

func openCases() []contractCase {
	ignore := topology.BoltFunc(func(tuple, output) error { return nil })
	return []contractCase{{
		name: "a bolt is opened again", input: words{"a"},
		bolt: func(task topology.Task, p *probe) (topology.Bolt, error) {
			if p.first("open") {
				panic("oh")
			}
			return echo(nil)(task, p)
		},
		want: result{emitted: words{"a"}, errors: words{"panic: oh"}},
	}, {
		name: "a bolt cannot be opened",
		bolt: func(topology.Task, *probe) (topology.Bolt, error) { return nil, topology.Fatal(errBroken) },
		want: result{fatal: "broken"},
	}, {
		name: "open returns no bolt",
		bolt: func(topology.Task, *probe) (topology.Bolt, error) { return nil, nil },
		want: result{fatal: "neither an instance nor an error"},
	}, {
		name: "ticks with no Tick method", ticks: true, bolt: plain(ignore),
		want: result{fatal: "has no method Tick"},
	}, {
		name: "state in a bolt that is not stateful", bolt: counting(nil),
		want: result{fatal: "only a bolt that is marked Stateful"},
	}, {
		name: "state is made after the bolt has opened", under: withState, stateful: true, input: words{"a"},
		bolt: func(task topology.Task, _ *probe) (topology.Bolt, error) {
			return topology.BoltFunc(func(tuple, output) error {
				topology.NewState[int](task, "late")
				return nil
			}), nil
		},
		want: result{fatal: `"late"`},
	}, {
		name: "a Committer with no checkpoints", under: noCheckpoints,
		bolt: func(topology.Task, *probe) (topology.Bolt, error) { return committer{ignore}, nil },
		want: result{fatal: "needs checkpoints"},
	}}
}

// steps is a spout that takes one step at each call to Next. It notes its acks.
type steps struct {
	*probe
	left []func(output) error
}

func (s *steps) Next(out output) error {
	if len(s.left) == 0 {
		return topology.ErrEnd
	}
	step := s.left[0]
	s.left = s.left[1:]
	return step(out)
}

func (s *steps) Ack(id any) { s.note("ack %v", id) }

// emitting returns a step that emits words, each under itself as its id.
func emitting(all ...string) func(output) error {
	return func(out output) error {
		for _, word := range all {
			out.WithID(word).Emit(word)
		}
		return nil
	}
}

type failer struct{ *steps }

func (s failer) Fail(id any) {
	s.note("fail %v", id)
	s.left = append(s.left, emitting(id.(string)))
}

// dropper is a Failer too, which must make no difference.
type dropper struct{ failer }

func (s dropper) Drop(id any, _ error) { s.note("drop %v", id) }

type panickingAcker struct{ *steps }

func (panickingAcker) Ack(any) { panic("oh") }

// resumer has one position once its steps are over, and notes at the end what was stored.
type resumer struct {
	*steps
	task     topology.Task
	position string
}

func (s resumer) Positions() map[string]string {
	if len(s.left) > 0 {
		return nil
	}
	return map[string]string{"split": s.position}
}

func (s resumer) Close() error {
	position, _ := s.task.Position("split")
	s.note("stored %s", position)
	return nil
}

type openSpout = func(topology.Task, *probe) (topology.Spout, error)

func stepping(all ...func(output) error) openSpout {
	return steppingAs(func(s *steps, _ topology.Task) topology.Spout { return s }, all...)
}

func steppingAs(as func(*steps, topology.Task) topology.Spout, all ...func(output) error) openSpout {
	return func(task topology.Task, p *probe) (topology.Spout, error) {
		return as(&steps{p, slices.Clone(all)}, task), nil
	}
}

// agreeing proposes two values, and notes what comes back.
func agreeing(value string) openSpout {
	return func(task topology.Task, p *probe) (topology.Spout, error) {
		_, err := task.Agree("k", value)
		if err != nil {
			return nil, err
		}
		agreed, err := task.Agree("k", "second")
		p.note("%v", agreed == value)
		return &steps{probe: p}, err
	}
}

func spoutCases() (cases []contractCase) {
	all := maps.Clone(mistakes)
	all["must be comparable"] = func(out output) { out.WithID([]int{1}).Emit(1) }
	all["cannot anchor"] = func(out output) { out.Anchor(heldElsewhere()).Emit(1) }
	for text, mistake := range all {
		spout := stepping(func(out output) error {
			mistake(out)
			return nil
		})
		cases = append(cases, contractCase{name: "a spout's mistake is fatal: " + text, spout: spout, want: result{fatal: text}})
	}
	asFailer := func(s *steps, _ topology.Task) topology.Spout { return failer{s} }
	asDropper := func(s *steps, _ topology.Task) topology.Spout { return dropper{failer{s}} }
	storing := func(position string) func(*steps, topology.Task) topology.Spout {
		return func(s *steps, task topology.Task) topology.Spout { return resumer{s, task, position} }
	}
	noID := func(out output) error {
		out.Emit("poison")
		return nil
	}
	reject := func(out output) error {
		out.WithID("r").Reject([]byte("junk"), errBroken)
		return nil
	}
	once, twice := words{"a", "poison"}, words{"a", "poison", "poison"}
	return append(cases, []contractCase{{
		name: "an Acker hears of each id", spout: stepping(emitting("a", "b")),
		want: result{emitted: words{"a", "b"}, notes: words{"ack a", "ack b"}},
	}, {
		name:  "an untracked record is acked",
		spout: stepping(func(out output) error { return emitting("a")(out.Untracked()) }),
		want:  result{emitted: words{"a"}, notes: words{"ack a"}},
	}, {
		name: "Gale replays for an Acker", under: atLeastOnce, spout: stepping(emitting(once...)),
		want: result{emitted: twice, notes: words{"ack a", "ack poison"}},
	}, {
		name: "a Failer replays for itself", under: atLeastOnce, spout: steppingAs(asFailer, emitting(once...)),
		want: result{emitted: twice, notes: words{"ack a", "ack poison", "fail poison"}},
	}, {
		name: "a Dropper's record is not replayed", under: atLeastOnce, spout: steppingAs(asDropper, emitting(once...)),
		want: result{emitted: once, notes: words{"ack a", "drop poison"}},
	}, {
		name: "Gale replays a Dropper's record with no id", under: atLeastOnce, spout: steppingAs(asDropper, noID),
		want: result{emitted: words{"poison", "poison"}},
	}, {
		name: "with no tracking a failure is not heard of", under: atMostOnce, spout: steppingAs(asDropper, emitting(once...)),
		want: result{emitted: once, notes: words{"ack a", "ack poison"}},
	}, {
		name:  "a panic in Ack is reported",
		spout: steppingAs(func(s *steps, _ topology.Task) topology.Spout { return panickingAcker{s} }, emitting("a")),
		want:  result{emitted: words{"a"}, errors: words{"panic: oh"}},
	}, {
		name:  "Next is called again after an error or a panic, and its emits stay",
		spout: stepping(func(out output) error { return errors.Join(emitting("a")(out), errBroken) }, func(output) error { panic("oh") }, emitting("b")),
		want:  result{emitted: words{"a", "b"}, notes: words{"ack a", "ack b"}, errors: words{"broken", "panic: oh"}},
	}, {
		name: "a fatal error from Next", spout: stepping(func(output) error { return topology.Fatal(errBroken) }),
		want: result{fatal: "broken"},
	}, {
		name: "a spout emits outside Next",
		spout: func(task topology.Task, p *probe) (topology.Spout, error) {
			task.Output().Emit(1)
			return &steps{probe: p}, nil
		},
		want: result{fatal: "only from Next"},
	}, {
		name: "a spout emits directly",
		spout: func(task topology.Task, p *probe) (topology.Spout, error) {
			return stepping(func(out output) error { return emitting("a")(out.Stream("picked").Direct(task.Tasks("picker")[1])) })(task, p)
		},
		want: result{emitted: words{"picked 1: a"}, notes: words{"ack a"}},
	}, {
		name: "rejected input is acked", spout: stepping(reject, emitting("a")),
		want: result{emitted: words{"a"}, rejected: words{"junk"}, notes: words{"ack a", "ack r"}},
	}, {
		name: "rejected input halts", halt: true, spout: stepping(reject),
		want: result{fatal: `"junk" was rejected, and on_failure is halt: broken`},
	}, {
		name: "positions are stored", spout: steppingAs(storing("end"), emitting("a")),
		want: result{emitted: words{"a"}, notes: words{"ack a", "stored end"}},
	}, {
		name: "a position is not text", spout: steppingAs(storing("\xff"), emitting("a")),
		want: result{fatal: "is not UTF-8 text"},
	}, {
		name: "the first value is agreed on", spout: agreeing(strings.Repeat("x", 1<<20-1)),
		want: result{notes: words{"true"}},
	}, {
		name: "a value to agree on is too large", spout: agreeing(strings.Repeat("x", 1<<20)),
		want: result{fatal: "the limit is 1048576"},
	}, {
		name: "a value to agree on is not text", spout: agreeing("\xff"),
		want: result{fatal: "is not UTF-8 text"},
	}, {
		name: "a spout is opened again",
		spout: func(task topology.Task, p *probe) (topology.Spout, error) {
			if p.first("open") {
				return nil, errBroken
			}
			return stepping(emitting("a"))(task, p)
		},
		want: result{emitted: words{"a"}, notes: words{"ack a"}, errors: words{"broken"}},
	}, {
		name:  "open returns no spout",
		spout: func(topology.Task, *probe) (topology.Spout, error) { return nil, nil },
		want:  result{fatal: "neither an instance nor an error"},
	}, {
		name: "a spout that cannot go back", under: exactlyOnce,
		spout: steppingAs(func(s *steps, _ topology.Task) topology.Spout { return topology.SpoutFunc(s.Next) }),
		want:  result{fatal: "neither a Positions nor an Ack method"},
	}, {
		name: "a spout's state is made after it has opened", under: exactlyOnce,
		spout: func(task topology.Task, p *probe) (topology.Spout, error) {
			return stepping(func(output) error {
				topology.NewSpoutState[int](task, "late")
				return nil
			})(task, p)
		},
		want: result{fatal: `late"`},
	}}...)
}
