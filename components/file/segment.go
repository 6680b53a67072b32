package file

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"
)

var errTaken = errors.New("the file being written was removed, or salvaged by another task")

// segment is one output file while it grows.
//
// No system promises that a write is seen whole, or survives whole a kill -9 or a full disk. So lines
// are appended to a hidden journal, and readers get only complete files, by rename: copies of the
// journal while it grows, and at last the journal itself.
type segment struct {
	folder  *folder
	output  output
	journal *os.File
	// size counts the journal's bytes that are whole lines, and shown those that are visible.
	size, shown int64
	copied      int64
	// noted is the size in its latest note, in a topology with checkpoints.
	noted   int64
	started time.Time
	// sealing is set once the segment is to end. The journal may then have become visible, so it must not be written to.
	sealing bool
}

// write adds lines. What a failure leaves of them is overwritten by the next call.
func (s *segment) write(lines []byte) error {
	if _, err := s.journal.WriteAt(lines, s.size); err != nil {
		return err
	}
	s.size += int64(len(lines))
	return nil
}

func (s *segment) sync() error {
	if err := s.journal.Sync(); err != nil {
		return err
	}
	// Salvage renames a journal before reading it, so if the name is still there it will see these lines.
	return s.checkOwned()
}

// checkOwned returns errTaken only if the journal is missing from a folder that is there. One that is away with its
// folder will come back, with lines that may be acked and not yet visible.
func (s *segment) checkOwned() error {
	if _, err := os.Stat(s.journal.Name()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := s.folder.checkMarker(); err != nil {
		return err
	}
	// The folder may have come back only just now.
	if _, err := os.Stat(s.journal.Name()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errTaken
}

// publish shows the lines so far.
func (s *segment) publish() error {
	if err := s.checkOwned(); err != nil {
		return err
	}
	if err := s.output.publish(io.NewSectionReader(s.journal, 0, s.size), nil); err != nil {
		return err
	}
	s.shown, s.copied = s.size, s.copied+s.size
	return nil
}

// seal makes the journal the visible file. After an error it may be called again.
func (s *segment) seal() error {
	s.sealing = true
	err := s.checkOwned()
	if err == nil {
		err = s.moveIntoView()
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = cmp.Or(s.checkOwned(), err)
	}
	if err == nil || errors.Is(err, errTaken) {
		err = syncPath(s.output.Dir)
	}
	if err != nil {
		return err
	}
	s.journal.Close()
	return nil
}

func (s *segment) moveIntoView() error {
	if s.size == 0 {
		return os.Remove(s.journal.Name())
	}
	// A failed append may have left part of a batch behind.
	if err := s.journal.Truncate(s.size); err != nil {
		return err
	}
	if err := s.journal.Sync(); err != nil {
		return err
	}
	return os.Rename(s.journal.Name(), s.output.visible())
}
