package file

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/galestream/gale/components/file/internal/disk"
)

// copier makes lines visible, by renaming a hidden copy of their journal.
//
// It hides the file that it replaces, as a spare. If nothing has the spare open by the next time, no reader can see
// it grow. So that becomes the next copy, and only the lines that it lacks are written.
type copier struct {
	// mu guards the rest, and is not held while files are used.
	mu   sync.Mutex
	last copies
}

// copies is what one publishing leaves for the next.
type copies struct {
	output output
	// visible and spare describe the two files as they were written. The spare is at sparePath, unless that is empty.
	visible, spare fs.FileInfo
	sparePath      string
	// extended says that the visible file was made from a spare.
	extended bool
}

// excerpt is some bytes of a journal.
type excerpt struct {
	journal      *os.File
	offset, size int64
}

// appendTo leaves the copying to the kernel, which on some file systems only shares the blocks.
func (e excerpt) appendTo(file *os.File, has int64) error {
	_, journalErr := e.journal.Seek(e.offset+has, io.SeekStart)
	_, fileErr := file.Seek(has, io.SeekStart)
	if err := errors.Join(journalErr, fileErr); err != nil {
		return err
	}
	_, err := io.CopyN(file, e.journal, e.size-has)
	return err
}

func (c *copier) swap(next copies) (last copies) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last, c.last = c.last, next
	return last
}

// extends reports whether the last lines of a file became visible without a whole copy.
func (c *copier) extends(o output) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last.extended && c.last.output == o
}

// forget removes the spare.
func (c *copier) forget() { c.swap(copies{}).removeSpare() }

// removeSpare leaves a spare that it cannot remove to a later sweep.
func (c copies) removeSpare() {
	if c.sparePath != "" {
		_ = os.Remove(c.sparePath)
	}
}

// publish makes or replaces the visible file atomically. Before the rename, fence, which may be nil, is given the copy's
// path, and can prevent the rename by returning an error.
func (c *copier) publish(o output, lines excerpt, fence func(path string) error) (err error) {
	// A checkpoint may ask about the last time meanwhile.
	last := c.swap(copies{output: o, extended: c.extends(o)})
	if last.output != o {
		last.removeSpare()
		last = copies{}
	}
	path, next := last.sparePath, copies{output: o, spare: last.visible, extended: true}
	next.visible, err = last.extendSpare(lines)
	if err != nil {
		last.removeSpare()
		path, next.extended = o.newCopyPath(), false
		next.visible, err = writeCopy(path, lines)
	}
	if err == nil && fence != nil {
		err = fence(path)
	}
	if err == nil {
		next.keepSpare()
		err = os.Rename(path, o.visible())
	}
	if err != nil {
		err = errors.Join(err, ignoreMissing(os.Remove(path)))
	} else {
		// Until this is done, a power cut could make the spare visible again.
		err = syncPath(o.Dir)
	}
	if err != nil {
		next.removeSpare()
		return err
	}
	c.swap(next)
	return nil
}

// keepSpare gives the visible file a hidden name too, if it may be of use. A reader that has it open must find it deleted.
func (c *copies) keepSpare() {
	if c.spare == nil || !disk.IsClosed(c.output.visible()) {
		return
	}
	path := c.output.newCopyPath()
	if err := os.Link(c.output.visible(), path); err == nil {
		c.sparePath = path
	}
}

var errNoSpare = errors.New("there is no spare as it was written")

func (c copies) extendSpare(lines excerpt) (fs.FileInfo, error) {
	if c.sparePath == "" {
		return nil, errNoSpare
	}
	file, err := disk.ChangeAlone(c.sparePath, func(file *os.File) error {
		info, err := file.Stat()
		switch {
		case err != nil:
			return err
		case !os.SameFile(info, c.spare) || info.Size() != c.spare.Size() || !info.ModTime().Equal(c.spare.ModTime()) || info.Size() > lines.size:
			return errNoSpare
		}
		return lines.appendTo(file, info.Size())
	})
	if err != nil {
		return nil, err
	}
	return closeCopy(file, nil)
}

func writeCopy(path string, lines excerpt) (fs.FileInfo, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, filePermissions)
	if err != nil {
		return nil, err
	}
	return closeCopy(file, lines.appendTo(file, 0))
}

// closeCopy first makes the file durable, unless writing it has failed.
func closeCopy(file *os.File, failure error) (fs.FileInfo, error) {
	if failure == nil {
		failure = file.Sync()
	}
	info, err := file.Stat()
	return info, errors.Join(failure, err, file.Close())
}
