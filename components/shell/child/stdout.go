package child

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// exitPoll is how often a reader with nothing to read looks whether the child has exited.
	exitPoll = 100 * time.Millisecond
	// nap is how long output is left to gather, when the last read brought under fullRead bytes.
	nap      = time.Millisecond
	fullRead = 16 << 10
)

// Stdout reads a child's output, from one goroutine.
//
// Clients flush every message, and waking a reader for each costs them more than the write does. So the
// pipe is kept out of Go's poller, which every write would wake, and is read in larger pieces when Lazy allows.
type Stdout struct {
	// Lazy, if set, reports whether the child has enough to do for its output to wait a moment.
	Lazy func() bool

	fd       int
	exited   <-chan struct{}
	deadline time.Time
	last     int
}

func newStdout(exited <-chan struct{}) (ours *Stdout, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	var fds [2]int
	if err := unix.Pipe(fds[:]); err != nil {
		return nil, nil, os.NewSyscallError("pipe", err)
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	return &Stdout{fd: fds[0], exited: exited}, os.NewFile(uintptr(fds[1]), "stdout"), nil
}

func (s *Stdout) Read(buf []byte) (n int, err error) {
	if s.last < fullRead && s.Lazy != nil && s.Lazy() {
		time.Sleep(nap)
	}
	for {
		select {
		case <-s.exited:
			if s.deadline.IsZero() {
				s.deadline = time.Now().Add(drainLimit)
			} else if time.Now().After(s.deadline) {
				return 0, io.EOF
			}
		default:
		}
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLIN}}, int(exitPoll.Milliseconds()))
		if err == nil && ready > 0 {
			s.last, err = unix.Read(s.fd, buf)
		}
		switch {
		case errors.Is(err, unix.EINTR), ready == 0:
		case err != nil:
			return 0, os.NewSyscallError("read", err)
		case s.last == 0:
			return 0, io.EOF
		default:
			return s.last, nil
		}
	}
}

// Close must be called once, and not during a Read.
func (s *Stdout) Close() error { return unix.Close(s.fd) }
