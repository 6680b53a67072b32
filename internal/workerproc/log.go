package workerproc

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/workerdir"
	"golang.org/x/sys/unix"
)

const (
	// A log that has grown by floodBytes since the last look gets the next after floodPause, not a second.
	floodBytes = 64 << 10
	floodPause = 20 * time.Millisecond
)

// tendLog dates what the program prints, and rotates the log. It replaces the files behind standard output and
// error, rather than wrapping a writer, so that what user code prints and what the runtime says as it crashes
// are rotated too.
func tendLog(ctx context.Context, dir string, log *slog.Logger) {
	var size int64
	var pause time.Duration
	for ok := true; ok; ok = backoff.SleepToBeat(ctx, pause) {
		pause = time.Second
		info, err := os.Stderr.Stat()
		if err != nil || info.Size() == size && size < workerdir.LogLimit {
			continue
		}
		flood := info.Size()-size >= floodBytes
		size = info.Size()
		if size < workerdir.LogLimit {
			_ = workerdir.DateLog(dir) // at worst the lines get a later time
		} else if err := rotate(dir); err != nil {
			log.Error("cannot rotate the log", "error", err)
		} else {
			size = 0
		}
		if flood {
			pause = floodPause
		}
	}
}

func rotate(dir string) error {
	if err := workerdir.RotateLog(dir); err != nil {
		return err
	}
	fresh, err := workerdir.OpenLog(dir)
	if err != nil {
		return err
	}
	defer fresh.Close()
	return errors.Join(unix.Dup2(int(fresh.Fd()), unix.Stdout), unix.Dup2(int(fresh.Fd()), unix.Stderr))
}
