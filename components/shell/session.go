package shell

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/components/shell/internal/child"
	"github.com/galestream/gale/internal/multilang"
)

const (
	// A child that is to stop gets exitTimeout after its stdin is closed, and as long again after SIGTERM.
	exitTimeout = time.Second
	// maxUnsent bounds what waits to be written to a child.
	maxUnsent = 4 * multilang.MaxMessage
	// A batch takes no more tuples past maxBatch bytes, since the child starts on none before it has read them all.
	maxBatch = 16 << 10
)

// header is what a tuple's message has besides its values.
type header struct {
	id             int64
	source, stream string
	task           int
}

// batch is a message that can take more tuples.
type batch struct {
	next header
	size int
}

// session is the life of one child. Reading and writing have a goroutine each, or the pipes would deadlock.
type session struct {
	*launcher
	process *child.Process
	// stray takes what the child writes to stdout between its messages.
	stray *child.Log

	mu     sync.Mutex
	unsent []byte
	// batch is the one that unsent ends with, if any.
	batch batch
	wake  chan struct{}

	// greeted says that the child has answered the handshake, started that it has answered more, and expected that Gale
	// is waiting for a message from it.
	greeted, started, expected atomic.Bool
	// compact says that the child has agreed to the compact forms.
	compact atomic.Bool
	// doneAtAck says that a bolt's child has no work left for the tuples that it has acked: it has said so in the
	// handshake, and has made no emit without an anchor.
	doneAtAck atomic.Bool
	// handled rises when Gale starts and when it ends handling a message, so it is odd while the child is waiting for
	// Gale.
	handled atomic.Uint64

	// ending is closed when the child is about to be killed.
	ending chan struct{}
}

func startSession(k *launcher) (_ *session, err error) {
	process, err := child.New()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			process.Kill()
		}
	}()
	pidDir, pythonDir, err := prepareFolder(process.Folder)
	if err != nil {
		return nil, err
	}
	greeting, err := handshake(k.task, k.program, pidDir)
	if err != nil {
		return nil, err
	}
	env := environment(os.Environ(), k.program.Env, pythonDir)
	if err := process.Start(k.program.Command, k.task.Resources(), env, k.task.Log()); err != nil {
		return nil, err
	}
	s := &session{launcher: k, process: process, stray: child.NewLog(k.task.Log(), "stdout"), wake: make(chan struct{}, 1), ending: make(chan struct{})}
	s.send(greeting)
	return s, nil
}

// send queues a message for the child. It does not block, or keep the slice.
func (s *session) send(message []byte) {
	s.mu.Lock()
	s.unsent, s.batch = append(s.unsent, message...), batch{}
	s.mu.Unlock()
	signal(s.wake)
}

// sendTuple is send for a bolt's tuple. A child that has agreed to batches gets those that queue up in one message.
func (s *session) sendTuple(h header, values []byte) {
	next := header{h.id + 1, h.source, h.stream, h.task}
	s.mu.Lock()
	switch {
	case !s.compact.Load():
		s.unsent = multilang.AppendTuple(s.unsent, h.id, h.source, h.stream, h.task, values)
	case h == s.batch.next && s.batch.size < maxBatch:
		s.unsent, s.batch = multilang.ExtendBatch(s.unsent, values), batch{next, s.batch.size + len(values)}
	default:
		s.unsent, s.batch = multilang.AppendBatch(s.unsent, h.id, h.source, h.stream, h.task, values), batch{next, len(values)}
	}
	s.mu.Unlock()
	signal(s.wake)
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// answer tells the child which tasks an emit reached, if it waits for that.
func (s *session) answer(emit *multilang.Message, tasks []int) {
	if wantsTasks(emit) {
		s.send(multilang.AppendTasks(nil, tasks))
	}
}

// run returns when the child and its descendants are gone, with the reason unless the task is stopping.
func (s *session) run(r handler) error {
	var goroutines sync.WaitGroup
	read := make(chan error, 1)
	goroutines.Go(s.write)
	goroutines.Go(func() {
		defer s.process.Stdout.Close()
		defer s.stray.Flush()
		read <- s.read(r)
	})
	goroutines.Go(func() { s.checkLoop(r) })
	err := s.watch(read)
	close(s.ending)
	if err == nil {
		s.process.Stdin.Close()
		if !s.process.Await(exitTimeout) {
			s.process.Terminate()
			s.process.Await(exitTimeout)
		}
	} else if errors.Is(err, io.EOF) {
		err = s.exitError(err)
	}
	s.process.Kill()
	goroutines.Wait()
	if err == nil {
		return nil
	}
	if !s.greeted.Load() {
		err = fmt.Errorf("%w, and had not answered the handshake", err)
	}
	if end := s.stray.Tail(); end != "" && !s.started.Load() {
		err = fmt.Errorf("%w; its stdout ends with %q", err, end)
	}
	if end := s.process.Stderr(); end != "" {
		return s.errorf("%w; its stderr ends with:\n%s", err, end)
	}
	return s.errorf("%w", err)
}

// exitError describes a child whose output has ended.
func (s *session) exitError(eof error) error {
	err := errors.New("closed its stdout")
	if s.process.Await(exitTimeout) {
		err = fmt.Errorf("ended with %s", s.process.Status())
	}
	if protocolErr := (*multilang.ProtocolError)(nil); errors.As(eof, &protocolErr) {
		return fmt.Errorf("%w, and %w", protocolErr, err)
	}
	if last := (*childError)(nil); errors.As(eof, &last) {
		return fmt.Errorf("%w after the error: %w", err, last)
	}
	return err
}

func (s *session) step() time.Duration {
	return min(s.program.timeout()/4, time.Duration(s.task.Spec().Config.MessageTimeout)/8, time.Second)
}

// checkLoop has its own goroutine, since watch reads the processes' CPU times, which can take long enough for tuples to
// time out.
func (s *session) checkLoop(r handler) {
	step := s.step()
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			r.check(step)
		case <-s.ending:
			return
		}
	}
}

// watch returns when the child has failed, or with nil when the task is stopping.
func (s *session) watch(read <-chan error) error {
	timeout, step := s.program.timeout(), s.step()
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	p := hangDetector{timeout: timeout, cpu: s.process.CPU}
	for handled, warned := uint64(0), false; ; {
		select {
		case <-s.ctx.Done():
			return nil
		case err := <-read:
			if s.ctx.Err() != nil {
				return nil
			}
			return err
		case <-ticker.C:
		}
		before, starting := handled, !s.started.Load()
		handled = s.handled.Load()
		if handled != before || handled%2 == 1 || s.greeted.Load() && !s.expected.Load() {
			p.reset()
		} else if err := p.wait(step, starting); err != nil {
			return hangError{err}
		} else if starting && p.silence >= timeout && !warned {
			s.warnOfSlowStart()
			warned = true
		}
	}
}

func (s *session) warnOfSlowStart() {
	limit := maxTimeouts * s.program.timeout()
	if s.greeted.Load() {
		s.task.Log().Warn("the child is slow to start", "limit", limit)
		return
	}
	s.task.Report(s.errorf(`has yet to answer the handshake, and has %v in all; it must write {"pid": N} and a line "end" to stdout, and flush that`, limit))
}

func (s *session) write() {
	var writing []byte
	for {
		select {
		case <-s.wake:
		case <-s.ending:
			return
		}
		if cap(writing) > 1<<20 {
			writing = nil
		}
		s.mu.Lock()
		writing, s.unsent, s.batch = s.unsent, writing[:0], batch{}
		s.mu.Unlock()
		if _, err := s.process.Stdin.Write(writing); err != nil {
			return // the child has exited, or will be silent
		}
	}
}

func (s *session) flooded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.unsent) > maxUnsent
}

func (s *session) read(r handler) (err error) {
	messages := multilang.NewReader(s.process.Stdout, s.stray)
	// last is the error that the child has reported since it last got any work done.
	var last error
	var m multilang.Message
	for {
		m, err = messages.Read()
		if errors.Is(err, io.EOF) {
			return errors.Join(err, last)
		} else if err != nil {
			return err
		}
		s.handled.Add(1)
		switch {
		case m.Command == "log":
			s.log(&m)
		case m.Command == "metrics":
			s.task.Report(s.updateMetric(&m))
		case m.Command == "":
			s.greeted.Store(true)
			s.doneAtAck.Store(m.NoFlush)
			s.compact.Store(m.Compact)
			if m.Compact {
				s.process.Stdout.Lazy = nil
			}
			r.greet(s)
		case s.ctx.Err() != nil:
		case m.Command == "error":
			last = &childError{m.Text}
			err = r.handle(s, &m)
		case !s.greeted.Load():
			err = fmt.Errorf("sent %.40q before it answered the handshake with its pid", m.Command)
		case m.Command == "emit" && s.flooded():
			err = errors.New("keeps emitting, and does not read its stdin")
		default:
			if m.Command == "emit" || m.Command == "ack" {
				last = nil
			}
			err = r.handle(s, &m)
		}
		s.handled.Add(1)
		if err != nil {
			return err
		}
	}
}
