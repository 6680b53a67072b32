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
	// gatherDelay is how long output is left to gather, when the last read brought under fullRead bytes.
	gatherDelay = time.Millisecond
	fullRead    = 16 << 10
	// Any more than fullPipe after the child has exited is from a descendant.
	fullPipe = 1 << 20
)

// Stdout reads a child's output, from one goroutine.
//
// Clients flush every message, and waking a reader for each costs them more than the write does. So the
// pipe is kept out of Go's poller, which every write would wake, and is read in larger pieces when Lazy allows.
type Stdout struct {
	// Lazy, if set, reports whether the child has enough to do for its output to wait a moment.
	Lazy func() bool

	fd     int
	exited <-chan struct{}
	// last is the size of the last read, and afterExit of all since the child exited.
	last, afterExit int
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

func (s *Stdout) Read(buf []byte) (int, error) {
	if s.last < fullRead && s.Lazy != nil && s.Lazy() {
		time.Sleep(gatherDelay)
	}
	for s.afterExit < fullPipe {
		exited, wait := false, exitPoll
		select {
		case <-s.exited:
			exited, wait = true, 0
		default:
		}
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLIN}}, int(wait.Milliseconds()))
		s.last = 0
		if err == nil && ready > 0 {
			s.last, err = unix.Read(s.fd, buf)
		}
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, os.NewSyscallError("read", err)
		case s.last > 0:
			if exited {
				s.afterExit += s.last
			}
			return s.last, nil
		case ready > 0 || exited:
			return 0, io.EOF
		}
	}
	return 0, io.EOF
}

// Close must be called once, and not during a Read.
func (s *Stdout) Close() error { return unix.Close(s.fd) }
