package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/workerdir"
	"golang.org/x/sys/unix"
)

const (
	logLimit = 10 << 20
	oldLogs  = 3
)

// rotateLog replaces the files behind standard output and error, rather than wrapping a writer, so
// that what user code prints and what the runtime says as it crashes are rotated too.
func rotateLog(ctx context.Context, dir string, log *slog.Logger) {
	for ok := true; ok; ok = backoff.SleepToBeat(ctx, time.Second) {
		if info, err := os.Stderr.Stat(); err != nil || info.Size() < logLimit {
			continue
		}
		if err := rotate(dir); err != nil {
			log.Error("cannot rotate the log", "error", err)
		}
	}
}

func rotate(dir string) error {
	name := func(age int) string {
		if age == 0 {
			return workerdir.Log(dir)
		}
		return fmt.Sprintf("%s.%d", workerdir.Log(dir), age)
	}
	for age := oldLogs; age > 0; age-- {
		if err := os.Rename(name(age-1), name(age)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	fresh, err := workerdir.OpenLog(dir)
	if err != nil {
		return err
	}
	defer fresh.Close()
	return errors.Join(unix.Dup2(int(fresh.Fd()), unix.Stdout), unix.Dup2(int(fresh.Fd()), unix.Stderr))
}
