package local_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// queue is a source of one record, which it forgets when that is acked.
type queue struct {
	task       topology.Task
	ends, sent bool
	// checkpoints counts those since the record was sent.
	checkpoints    atomic.Int64
	acked, durable atomic.Bool
}

func (q *queue) Next(out topology.Output) error {
	if q.sent && q.ends {
		return topology.ErrEnd
	}
	if !q.sent {
		q.sent = true
		out.WithID(1).Emit(1)
	}
	return nil
}

func (q *queue) Positions() map[string]string {
	if q.sent {
		q.checkpoints.Add(1)
	}
	return map[string]string{"sent": strconv.FormatBool(q.sent)}
}

func (q *queue) Ack(any) { q.acked.Store(true) }

func (q *queue) Close() error {
	q.durable.Store(q.task.Durable())
	return nil
}

func (q *queue) start(t *testing.T, stateDir string, addBolt func(*topology.Builder)) *local.Running {
	b := topology.New("queue")
	b.Config.Guarantee, b.Config.CheckpointInterval = topology.ExactlyOnce, topology.Duration(10*time.Millisecond)
	b.Spout("in", func(task topology.Task) (topology.Spout, error) {
		q.task = task
		return q, nil
	}).Fields("n")
	addBolt(b)
	built, err := b.Build()
	must(t, err)
	return local.Start(t.Context(), built, local.Options{Log: slog.New(slog.DiscardHandler), StateDir: stateDir})
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

// outlet is a sink whose server is down until it is fixed.
type outlet struct {
	fixed *atomic.Bool
	rows  []byte
}

func (o *outlet) write() error {
	if !o.fixed.Load() {
		return topology.Transient(errors.New("down"))
	}
	return nil
}

func (o *outlet) Execute(topology.Tuple, topology.Output) error {
	o.rows = append(o.rows, 1)
	return nil
}

func (o *outlet) Prepare() (rows []byte, err error) {
	rows, o.rows = o.rows, nil
	return rows, nil
}

func (o *outlet) Commit(context.Context, topology.Batch) error { return o.write() }

func TestARecordIsNotAckedWhileOnlyAVolatileCheckpointHoldsIt(t *testing.T) {
	for name, sink := range map[string]func(*outlet) topology.Bolt{
		"unpublished": func(o *outlet) topology.Bolt { return o },
		"held": func(o *outlet) topology.Bolt {
			return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
				held := in.Hold()
				go func() {
					for o.write() != nil && t.Context().Err() == nil {
						time.Sleep(time.Millisecond)
					}
					held.Ack()
				}()
				return nil
			})
		},
	} {
		for _, stateDir := range []string{"", t.TempDir()} {
			var q queue
			var fixed atomic.Bool
			r := q.start(t, stateDir, func(b *topology.Builder) {
				b.Bolt("out", func(topology.Task) (topology.Bolt, error) { return sink(&outlet{fixed: &fixed}), nil }).Shuffle("in")
			})
			eventually(t, "checkpoints of "+name+stateDir, func() bool { return q.checkpoints.Load() >= 5 })
			if q.acked.Load() != (stateDir != "") {
				t.Errorf("%s, with the state folder %q: acked is %v", name, stateDir, q.acked.Load())
			}
			fixed.Store(true)
			_, err := r.Stop()
			must(t, err)
			if !q.acked.Load() || !q.durable.Load() {
				t.Errorf("%s, once it is written: acked is %v, and durable %v", name, q.acked.Load(), q.durable.Load())
			}
		}
	}
}

func TestRecordsInStateAreDurableWithAFolderOrAtTheEndOfTheInput(t *testing.T) {
	for _, c := range []struct {
		stateDir             string
		keeps, ends, durable bool
	}{
		{keeps: true},
		{keeps: true, stateDir: t.TempDir(), durable: true},
		{keeps: true, ends: true, durable: true},
		{durable: true},
	} {
		q := queue{ends: c.ends}
		r := q.start(t, c.stateDir, func(b *topology.Builder) {
			b.Bolt("count", func(task topology.Task) (topology.Bolt, error) {
				counts := topology.NewState[int](task, "counts")
				return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
					if c.keeps {
						*counts.At(in)++
					}
					return nil
				}), nil
			}).Global("in").Stateful()
		})
		eventually(t, "the ack", q.acked.Load)
		if c.ends {
			eventually(t, "the end", q.durable.Load)
		}
		_, err := r.Stop()
		must(t, err)
		if q.durable.Load() != c.durable {
			t.Errorf("%+v: durable is %v", c, q.durable.Load())
		}
	}
}
