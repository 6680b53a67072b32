package segment

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"sync"
)

// Folder is where a Spool has its files, as in scratch.Folder.
type Folder interface {
	// Path is called before each write, which its error prevents.
	Path() (string, error)
	Writable() bool
}

// Spool keeps runs and segments that need not outlast the process. Its files have no names, so a crash leaves none
// behind. It is safe for concurrent use.
type Spool struct {
	folder Folder
	failed func(error)
	// fileless says that everything stays in memory.
	fileless bool

	mu sync.Mutex
	// memory is how many more bytes Keep may leave in memory. files is nil once the spool is closed.
	memory int
	files  map[*spoolFile]bool
	// filling is the file that Keep adds to, if there is one.
	filling *spoolFile
}

// NewSpool returns one that keeps up to so many bytes in memory, or all of them if the folder is not writable.
// failed is told of each error in using a file, before that is returned.
func NewSpool(folder Folder, memory int, failed func(error)) *Spool {
	s := &Spool{folder: folder, failed: failed, fileless: !folder.Writable(), memory: memory, files: map[*spoolFile]bool{}}
	if s.fileless {
		s.memory = math.MaxInt
	}
	return s
}

// Kept is a segment, and how to free it.
type Kept struct {
	Blob
	Release func()
}

// Keep copies a segment.
func (s *Spool) Keep(segment []byte) (Kept, error) {
	size := len(segment)
	if s.reserve(size) {
		return Kept{bytes.NewReader(bytes.Clone(segment)), func() { s.reserve(-size) }}, nil
	}
	file, offset := s.allot(size)
	if file == nil {
		var err error
		file, err = s.create(size)
		if err != nil {
			return Kept{}, err
		}
	}
	if err := file.write(segment, offset); err != nil {
		file.release()
		return Kept{}, err
	}
	return Kept{io.NewSectionReader(file, offset, int64(size)), file.release}, nil
}

// sharedSize bounds a file that small segments share, so that they take few descriptors. It lasts as long as any of them.
const sharedSize = 4 << 20

// allot finds room in the file that is being filled, or returns nil.
func (s *Spool) allot(size int) (file *spoolFile, offset int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	file = s.filling
	if file == nil || file.allotted+size > sharedSize {
		return nil, 0
	}
	offset = int64(file.allotted)
	file.allotted += size
	file.users++
	return file, offset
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
	// These need the spool's lock. users counts the releases that are to come.
	allotted, users int
}

// create returns a file of which so many bytes are the caller's. Keep may fill the rest.
func (s *Spool) create(size int) (*spoolFile, error) {
	dir, err := s.folder.Path()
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
	f := &spoolFile{spool: s, file: file, allotted: size, users: 1}
	s.files[f] = true
	if size < sharedSize {
		s.filling = f
	}
	return f, nil
}

func (f *spoolFile) write(data []byte, offset int64) error {
	_, err := f.spool.folder.Path()
	if err == nil {
		_, err = f.file.WriteAt(data, offset)
	}
	return f.spool.check(err)
}

func (f *spoolFile) ReadAt(into []byte, offset int64) (int, error) {
	n, err := f.file.ReadAt(into, offset)
	return n, f.spool.check(err)
}

func (f *spoolFile) release() {
	if f.leave() {
		f.file.Close()
	}
}

// leave reports whether the caller was the last user.
func (f *spoolFile) leave() bool {
	s := f.spool
	s.mu.Lock()
	defer s.mu.Unlock()
	f.users--
	if f.users > 0 {
		return false
	}
	delete(s.files, f)
	if s.filling == f {
		s.filling = nil
	}
	return true
}
