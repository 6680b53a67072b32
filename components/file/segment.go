package file

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/galestream/gale/components/file/internal/disk"
)

var errTaken = errors.New("the file being written was removed, or recovered by another task")

// segment is one output file while it grows.
//
// No file system promises that a reader sees a write whole, or that a write stays whole through a kill -9 or a full
// disk. So lines are appended to a hidden journal, and readers get only complete files, by rename: copies of the
// journal while it grows, and in the end the journal itself.
type segment struct {
	folder  *folder
	output  output
	journal *os.File
	// size counts the journal's bytes that are whole lines, published those that are visible, and copied those of
	// all its whole copies. reused is how many the next copy is not expected to need.
	size, published int64
	copied, reused  int64
	// prepared is the size at the last Prepare, in a topology with checkpoints.
	prepared int64
	started  time.Time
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
	// Recovery renames a journal before it reads it. So if the name is still there, any recovery will see these lines.
	return s.checkOwned()
}

// checkOwned returns errTaken if the journal is missing from a folder that is there. If the whole folder is unavailable
// the error is another, since the journal will come back, perhaps with lines that are acked and not yet visible.
func (s *segment) checkOwned() error {
	if _, err := disk.FreshStat(s.journal.Name()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := s.folder.checkMarker(); err != nil {
		return err
	}
	// The folder may have come back only just now.
	if _, err := disk.FreshStat(s.journal.Name()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errTaken
}

// publish makes the lines so far visible.
func (s *segment) publish() error {
	if err := s.checkOwned(); err != nil {
		return err
	}
	if err := s.folder.copier.publish(s.output, excerpt{s.journal, 0, s.size}, nil); err != nil {
		return err
	}
	s.published = s.size
	s.countCopy()
	return nil
}

// countCopy notes what it costs to publish the lines so far, going by the last time.
func (s *segment) countCopy() {
	if s.folder.copier.extends(s.output) {
		s.reused = s.size
	} else {
		s.reused, s.copied = 0, s.copied+s.size
	}
}

// seal makes the journal the visible file. After an error it may be called again.
func (s *segment) seal() error {
	s.sealing = true
	s.folder.copier.forget()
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
