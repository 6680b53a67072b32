package segment

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"sync"
)

// Spool keeps runs and segments that need not outlast the process. Its files have no names, so a crash leaves none
// behind. It is safe for concurrent use.
type Spool struct {
	dir    func() (string, error)
	failed func(error)

	mu sync.Mutex
	// memory is how many more bytes Keep may leave in memory. files is nil once the spool is closed.
	memory int
	files  map[*spoolFile]bool
}

// NewSpool returns one whose files are in the folder that dir returns. Keep uses up to so many bytes of memory first.
// failed is told of each error in using a file, before that is returned.
func NewSpool(dir func() (string, error), memory int, failed func(error)) *Spool {
	return &Spool{dir: dir, failed: failed, memory: memory, files: map[*spoolFile]bool{}}
}

// Kept is a segment, and how to free it.
type Kept struct {
	Blob
	Release func()
}

// Keep copies a segment.
func (s *Spool) Keep(segment []byte) (Kept, error) {
	if size := len(segment); s.reserve(size) {
		return Kept{bytes.NewReader(bytes.Clone(segment)), func() { s.reserve(-size) }}, nil
	}
	file, err := s.create()
	if err != nil {
		return Kept{}, err
	}
	if err := file.append(segment); err != nil {
		file.release()
		return Kept{}, err
	}
	return Kept{file, file.release}, nil
}

func (s *Spool) reserve(size int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size > s.memory {
		return false
	}
	s.memory -= size
	return true
}

// Close frees every file.
func (s *Spool) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for f := range s.files {
		f.file.Close()
	}
	s.files = nil
}

func (s *Spool) check(err error) error {
	if err != nil && !errors.Is(err, fs.ErrClosed) {
		s.failed(err)
	}
	return err
}

type spoolFile struct {
	spool *Spool
	file  *os.File
	size  int64
}

func (s *Spool) create() (*spoolFile, error) {
	dir, err := s.dir()
	if err != nil {
		return nil, s.check(err)
	}
	file, err := os.CreateTemp(dir, "layer-")
	if err != nil {
		return nil, s.check(err)
	}
	_ = os.Remove(file.Name()) // or else it goes with the folder
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files == nil {
		file.Close()
		return nil, fs.ErrClosed
	}
	f := &spoolFile{spool: s, file: file}
	s.files[f] = true
	return f, nil
}

func (f *spoolFile) append(data []byte) error {
	n, err := f.file.Write(data)
	f.size += int64(n)
	return f.spool.check(err)
}

func (f *spoolFile) ReadAt(into []byte, offset int64) (int, error) {
	n, err := f.file.ReadAt(into, offset)
	return n, f.spool.check(err)
}

func (f *spoolFile) Size() int64 { return f.size }

func (f *spoolFile) release() {
	f.file.Close()
	f.spool.mu.Lock()
	defer f.spool.mu.Unlock()
	delete(f.spool.files, f)
}
