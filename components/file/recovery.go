package file

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"

	"github.com/galestream/gale/components/file/internal/disk"
)

const (
	// claimedExt marks a journal that is being recovered.
	claimedExt = ".claimed"
	// restSuffix names the file for the lines of a journal that its writer never published. It sorts just after the
	// file with those that it did.
	restSuffix = "_rest"
)

// recoverAll publishes the lines that this task's predecessors had acked but not yet published.
func (f *folder) recoverAll() error {
	names, err := disk.Names(f.staging)
	if err != nil {
		return err
	}
	for _, name := range names {
		stem, ext := splitExt(name)
		owner, ours := f.ownerOf(stem, f.marker.run)
		if ext != journalExt && ext != claimedExt || !ours || owner != f.task.Index() {
			continue
		}
		// If it does not exist, another task has completed or recovered it meanwhile.
		if err := (output{f.dir, stem}).recoverJournal(ext); ignoreMissing(err) != nil {
			return err
		}
	}
	return nil
}

// recoverJournal publishes a journal's hidden lines as a file of their own. It can be repeated after a crash, and loses
// nothing even if the journal's writer is still running: see segment.sync.
func (o output) recoverJournal(ext string) error {
	claimed, rest := o.hidden(claimedExt), output{o.Dir, o.Name + restSuffix}
	if ext == journalExt {
		if err := os.Rename(o.hidden(ext), claimed); err != nil {
			return err
		}
	}
	if err := errors.Join(o.removeCopies(""), rest.removeCopies("")); err != nil {
		return err
	}
	journal, err := disk.Open(claimed)
	if err != nil {
		return err
	}
	defer journal.Close()
	visible, err := o.visibleSize()
	if err != nil {
		return err
	}
	if _, err := journal.Seek(visible, io.SeekStart); err != nil {
		return err
	}
	size, err := wholeLines(journal)
	if err == nil && size > 0 {
		err = new(copier).publish(rest, excerpt{journal, visible, size}, nil)
	}
	if err != nil {
		return err
	}
	return os.Remove(claimed)
}

// wholeLines measures the lines up to the first that is torn. After a power cut that need not be the
// last, since the pages of a batch that was never synced reach the disk in any order.
func wholeLines(r io.Reader) (size int64, err error) {
	for lines := bufio.NewReader(r); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		if err != nil || !json.Valid(line) {
			return size, nil
		}
		size += int64(len(line))
	}
}
