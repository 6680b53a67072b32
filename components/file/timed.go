package file

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

const (
	publishEvery = time.Second
	// diskTimeout is how long Finish and Close wait for a disk that does not answer.
	diskTimeout = 30 * time.Second
)

// timedBolt is the bolt in a topology without checkpoints. Whatever arrives during one fsync shares the next, so it is
// no topology.Queuer: the more the spouts send, the less each tuple costs.
type timedBolt struct {
	driver    *sink.Acking[byte]
	publisher *timedPublisher
}

func newTimedBolt(f *folder) timedBolt {
	p := &timedPublisher{appended: make(chan struct{}, 1)}
	p.writer = writer{folder: f, publisher: p}
	f.task.Go(p.run)
	return timedBolt{publisher: p, driver: sink.NewAcking(f.task, p, sink.Options{
		Batch: sink.Limit{Tuples: 1 << 15, Bytes: 4 << 20},
		Held:  sink.Limit{Tuples: 1 << 16, Bytes: 6 << 20},
	})}
}

func (b timedBolt) Execute(in topology.Tuple, out topology.Output) error {
	return b.driver.Execute(in, out)
}

// Finish returns nil once every line is durable and visible.
func (b timedBolt) Finish(out topology.Output) error {
	return b.withTimeout(func() error {
		if err := b.driver.Finish(out); err != nil {
			return err
		}
		b.publisher.mu.Lock()
		defer b.publisher.mu.Unlock()
		return b.publisher.folder.outage(b.publisher.endSegment())
	})
}

func (b timedBolt) Close() error { return b.withTimeout(b.driver.WriteAndClose) }

// withTimeout leaves work behind if it hangs, since a call to the disk cannot be interrupted.
func (b timedBolt) withTimeout(work func() error) error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	select {
	case err := <-result:
		return err
	case <-time.After(diskTimeout):
		return topology.Transient(fmt.Errorf("a write to %s has not returned after %v", b.publisher.folder.dir, diskTimeout))
	}
}

// timedPublisher syncs each batch as it is written, and makes the new lines visible once in publishEvery.
type timedPublisher struct {
	// appended wakes run.
	appended chan struct{}

	mu sync.Mutex
	writer
	published time.Time
}

func (p *timedPublisher) Write(ctx context.Context, batch *sink.Batch[byte]) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	// While some lines are hidden, run is already waiting to publish them.
	if p.segment == nil || p.segment.published == p.segment.size {
		select {
		case p.appended <- struct{}{}:
		default:
		}
	}
	if p.segment != nil && p.timeLeft() <= 0 {
		p.segment.sealing = true
	}
	return p.writer.Write(ctx, batch)
}

func (p *timedPublisher) newSegment() (*segment, error) {
	out, err := p.folder.nextOutput(p.folder.marker.run, "")
	if err != nil {
		return nil, err
	}
	return p.folder.newSegment(out, journalExt)
}

// appendLines returns nil once the lines are durable, and certain to become visible even after a crash. After a failure
// it ends the segment without them, so that its earlier lines show and the retry starts a new file.
func (p *timedPublisher) appendLines(lines []byte) error {
	s := p.segment
	before := s.size
	err := s.write(lines)
	if err == nil {
		err = s.sync()
	}
	if err == nil {
		return nil
	}
	s.size = before
	return errors.Join(err, p.endSegment())
}

func (p *timedPublisher) endSegment() error {
	if p.segment == nil {
		return nil
	}
	if err := p.segment.seal(); err != nil {
		return err
	}
	p.segment = nil
	return nil
}

func (p *timedPublisher) run() error {
	task := p.folder.task
	for failures := 0; task.Context().Err() == nil; {
		wait, err := p.publishIfDue()
		if err != nil {
			task.Report(p.folder.outage(err))
			retry.Sleep(task.Context(), retry.Delay(failures))
			failures++
			continue
		}
		failures = 0
		select {
		case <-p.appended:
		case <-time.After(wait):
		case <-task.Context().Done():
		}
	}
	return nil
}

// publishIfDue publishes the new lines or ends the file, if it is time. It returns how long until the next call is due.
func (p *timedPublisher) publishIfDue() (wait time.Duration, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.segment
	switch {
	case s == nil:
		return math.MaxInt64, nil // until a Write
	case s.sealing || p.timeLeft() <= 0:
		return 0, p.endSegment()
	case s.published == s.size:
		return p.timeLeft(), nil
	case time.Since(p.published) < publishEvery:
		return publishEvery - time.Since(p.published), nil
	}
	p.published = time.Now()
	// Ending the file publishes the lines too, and works even on a full disk.
	if p.folder.rolling.isFull(s) || s.publish() != nil {
		return 0, p.endSegment()
	}
	return 0, nil
}

// Close leaves a journal that it cannot make visible for the next task to recover.
func (p *timedPublisher) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.endSegment()
	if err != nil {
		p.segment.journal.Close()
		p.segment = nil
	}
	return p.folder.outage(err)
}
