package spill

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// files is the database's file system. Only tables are on the disk, and they are never synced. The rest is in memory,
// since Pebble ends the process if it cannot write its manifest.
type files struct {
	vfs.FS
	config Config
	// abandoned cuts short the compactions of a database that is being closed.
	abandoned atomic.Bool
}

func newFiles(config Config) *files { return &files{FS: vfs.NewMem(), config: config} }

const tableExt = ".sst"

func (f *files) of(name string) vfs.FS {
	if strings.HasSuffix(name, tableExt) {
		return vfs.Default
	}
	return f.FS
}

func (f *files) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	return f.of(name).Open(name, options...)
}

func (f *files) Stat(name string) (vfs.FileInfo, error) { return f.of(name).Stat(name) }
func (f *files) Link(from, to string) error             { return f.of(from).Link(from, to) }
func (f *files) Remove(name string) error               { return f.of(name).Remove(name) }

func (f *files) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if !strings.HasSuffix(name, tableExt) {
		return f.FS.Create(name, category)
	}
	var created vfs.File
	err := f.retry(func() (err error) {
		if _, err := f.config.Dir(); err != nil {
			return err
		}
		created, err = vfs.Default.Create(name, category)
		return err
	})
	if err != nil {
		return nil, err
	}
	return file{created, bufio.NewWriterSize(retryingWriter{created, f}, writeSize)}, nil
}

func (f *files) retry(write func() error) error {
	return retry(f.config, func() error {
		if f.abandoned.Load() {
			return pebble.ErrCancelledCompaction
		}
		return write()
	})
}

func retry(config Config, write func() error) error {
	for failures := 0; ; failures++ {
		err := write()
		if err == nil || errors.Is(err, pebble.ErrCancelledCompaction) || !config.Retry(err, failures) {
			return err
		}
	}
}

// file is a table that is being written.
type file struct {
	vfs.File
	buffer *bufio.Writer
}

// writeSize is far larger than Pebble's own buffer, since small writes cost the kernel several times as much.
const writeSize = 128 << 10

func (f file) Write(data []byte) (int, error) { return f.buffer.Write(data) }

// Sync comes when the table is complete.
func (f file) Sync() error              { return f.buffer.Flush() }
func (f file) SyncData() error          { return f.buffer.Flush() }
func (file) SyncTo(int64) (bool, error) { return false, nil }

// Fd hides the descriptor, through which Pebble would sync the file itself.
func (file) Fd() uintptr { return vfs.InvalidFd }

type retryingWriter struct {
	to    io.Writer
	files *files
}

func (w retryingWriter) Write(data []byte) (written int, err error) {
	err = w.files.retry(func() error {
		n, err := w.to.Write(data[written:])
		written += n
		return err
	})
	return written, err
}
