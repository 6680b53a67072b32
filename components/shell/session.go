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
	// A child that is to stop gets exitLimit after its stdin is closed, and as long again after SIGTERM.
	exitLimit = time.Second
	// maxUnsent bounds what waits to be written to a child.
	maxUnsent = 4 * multilang.MaxMessage
)

// session is the life of one child. Reading and writing have a goroutine each, or the pipes would deadlock.
type session struct {
	*keeper
	process *child.Process

	mu     sync.Mutex
	unsent []byte
	bell   chan struct{}

	// started says that the child has answered more than the handshake, and expected that it owes a message.
	started, expected atomic.Bool
	// owesNothing says that a bolt's child has no work left for tuples that it has acked: it has said so, and
	// has made no emit without an anchor.
	owesNothing atomic.Bool
	// turns counts the starts and ends of handling a message, so it is odd while the child is kept waiting.
	turns atomic.Uint64

	// ending is closed when the child is about to be killed.
	ending chan struct{}
}

func startSession(k *keeper) (_ *session, err error) {
	process, err := child.New()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			process.Kill()
		}
	}()
	pidDir, pythonDir, err := furnish(process.Folder)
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
	s := &session{keeper: k, process: process, bell: make(chan struct{}, 1), ending: make(chan struct{})}
	s.send(greeting)
	return s, nil
}

// send queues a message for the child. It does not block, or keep the slice.
func (s *session) send(message []byte) {
	s.mu.Lock()
	s.unsent = append(s.unsent, message...)
	s.mu.Unlock()
	ring(s.bell)
}

func ring(bell chan struct{}) {
	select {
	case bell <- struct{}{}:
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
func (s *session) run(r role) error {
	var goroutines sync.WaitGroup
	read := make(chan error, 1)
	goroutines.Go(s.write)
	goroutines.Go(func() {
		defer s.process.Stdout.Close()
		read <- s.read(r)
	})
	goroutines.Go(func() { s.checkOn(r) })
	err := s.watch(read)
	close(s.ending)
	if err == nil {
		s.process.Stdin.Close()
		if !s.process.Await(exitLimit) {
			s.process.Terminate()
			s.process.Await(exitLimit)
		}
	} else if errors.Is(err, io.EOF) {
		err = s.lastWords(err)
	}
	s.process.Kill()
	goroutines.Wait()
	if err == nil {
		return nil
	}
	if end := s.process.Stderr(); end != "" {
		return s.errorf("%w; its stderr ends with:\n%s", err, end)
	}
	return s.errorf("%w", err)
}

// lastWords describes a child whose output has ended.
func (s *session) lastWords(eof error) error {
	err := errors.New("closed its stdout")
	if s.process.Await(exitLimit) {
		err = fmt.Errorf("ended with %s", s.process.Status())
	}
	if stray := (*multilang.StrayError)(nil); errors.As(eof, &stray) {
		return fmt.Errorf("%w, and %w", stray, err)
	}
	if last := (*reported)(nil); errors.As(eof, &last) {
		return fmt.Errorf("%w after the error: %w", err, last)
	}
	return err
}

func (s *session) step() time.Duration {
	return min(s.program.timeout()/4, time.Duration(s.task.Spec().Config.MessageTimeout)/8, time.Second)
}

// checkOn is apart from watch, whose look at the processes can take long enough for tuples to time out.
func (s *session) checkOn(r role) {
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
	p := patience{timeout: timeout, cpu: s.process.CPU}
	for turns, warned := uint64(0), false; ; {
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
		before, starting := turns, !s.started.Load()
		turns = s.turns.Load()
		if turns != before || turns%2 == 1 || !s.expected.Load() {
			p.reset()
		} else if err := p.wait(step, starting); err != nil {
			return err
		} else if starting && p.silence >= timeout && !warned {
			s.task.Log().Warn("the child is slow to start", "limit", grace*timeout)
			warned = true
		}
	}
}

func (s *session) write() {
	var writing []byte
	for {
		select {
		case <-s.bell:
		case <-s.ending:
			return
		}
		if cap(writing) > 1<<20 {
			writing = nil
		}
		s.mu.Lock()
		writing, s.unsent = s.unsent, writing[:0]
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

func (s *session) read(r role) error {
	messages := multilang.NewReader(s.process.Stdout)
	// last is the error that the child has reported since it last got any work done.
	var last error
	for greeted := false; ; {
		m, err := messages.Read()
		if errors.Is(err, io.EOF) {
			return errors.Join(err, last)
		} else if err != nil {
			return err
		}
		s.turns.Add(1)
		switch {
		case m.Command == "log":
			s.log(&m)
		case m.Command == "metrics":
			s.task.Report(s.measure(&m))
		case m.Command == "":
			greeted = true
			s.owesNothing.Store(m.NoFlush)
		case s.ctx.Err() != nil:
		case m.Command == "error":
			last = &reported{m.Text}
			err = r.handle(s, m)
		case !greeted:
			err = fmt.Errorf("sent %.40q before it answered the handshake with its pid", m.Command)
		case m.Command == "emit" && s.flooded():
			err = errors.New("keeps emitting, and does not read its stdin")
		default:
			if m.Command == "emit" || m.Command == "ack" {
				last = nil
			}
			err = r.handle(s, m)
		}
		s.turns.Add(1)
		if err != nil {
			return err
		}
	}
}
