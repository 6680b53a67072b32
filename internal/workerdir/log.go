package workerdir

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
)

// The shape of a log.
const (
	// LogLimit is the size at which a log is rotated, and OldLogs how many earlier files are kept.
	LogLimit = 10 << 20
	OldLogs  = 3
	// StampPrefix begins each line that Gale writes, and TimeLayout is how slog writes the time after it.
	StampPrefix = "time="
	TimeLayout  = "2006-01-02T15:04:05.000Z07:00"
)

// Log returns the path of the worker's log, which is also its standard output and error.
func Log(dir string) string { return filepath.Join(dir, "worker.log") }

// Logs returns the paths that the log and its earlier files may have, newest first.
func Logs(dir string) []string {
	paths := []string{Log(dir)}
	for age := 1; age <= OldLogs; age++ {
		paths = append(paths, fmt.Sprint(Log(dir), ".", age))
	}
	return paths
}

// OpenLog opens the log for appending.
func OpenLog(dir string) (*os.File, error) {
	return os.OpenFile(Log(dir), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
}

// RotateLog makes each file one older, so that OpenLog starts a new one.
func RotateLog(dir string) error {
	paths := Logs(dir)
	for age := OldLogs; age > 0; age-- {
		if err := os.Rename(paths[age-1], paths[age]); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// LogError adds a line on the worker's behalf, if it can.
func LogError(dir, message string) {
	if f, err := OpenLog(dir); err == nil {
		defer f.Close()
		slog.New(slog.NewTextHandler(f, nil)).Error(message)
	}
}

// DateLog adds a line that has only a time, if the log ends with one that the program printed by itself.
// Such lines are dated by the next that has a time.
func DateLog(dir string) error {
	f, err := os.OpenFile(Log(dir), os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	end := make([]byte, min(info.Size(), 16<<10))
	if _, err := f.ReadAt(end, info.Size()-int64(len(end))); err != nil {
		return err
	}
	end, whole := bytes.CutSuffix(end, []byte("\n"))
	if whole && !bytes.HasPrefix(end[bytes.LastIndexByte(end, '\n')+1:], []byte(StampPrefix)) {
		_, err = f.WriteString(StampPrefix + info.ModTime().Format(TimeLayout) + "\n")
	}
	return err
}

// StartsCrash reports whether a line of a log is the first that the Go runtime prints as a program dies.
func StartsCrash(line string) bool {
	return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
}
