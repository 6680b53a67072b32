package system

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// timerFile is nil if the system refuses one.
var timerFile = sync.OnceValues(func() (*os.File, int) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, 0
	}
	return os.NewFile(uintptr(fd), "timer"), fd
})

// sleepExactly is time.Sleep for one goroutine at a time. On Linux that is up to a millisecond late in an idle process,
// and the runtime polls all that while.
func sleepExactly(d time.Duration) {
	file, fd := timerFile()
	if d > 0 && file != nil && unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil) == nil {
		var expirations [8]byte
		if _, err := file.Read(expirations[:]); err == nil {
			return
		}
	}
	time.Sleep(d)
}
