package file

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	// claimedExt marks a journal that is being salvaged.
	claimedExt = ".claimed"
	// restSuffix names the file of a journal's lines that its writer never showed. It sorts just after
	// the file of those that it did.
	restSuffix = "_rest"
	// abandonedAfter is how long another run's journal must have been idle to be salvaged. If its writer
	// is alive after all, it has long since shown every line, and just starts a new file.
	abandonedAfter = 10 * publishEvery
)

// salvageAll shows the lines that crashed tasks had acked but not yet published.
func (f *folder) salvageAll() error {
	entries, err := os.ReadDir(f.staging)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		ext := filepath.Ext(entry.Name())
		name := strings.TrimSuffix(entry.Name(), ext)
		if ext != journalExt && ext != claimedExt || !f.inherits(name, entry) {
			continue
		}
		// What does not exist has been sealed or salvaged by another task meanwhile.
		if err := (output{f.dir, name}).salvage(ext); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// inherits leaves the abandoned journals of other runs to the first task.
func (f *folder) inherits(name string, entry fs.DirEntry) bool {
	if _, _, ok := cutStamp(name); !ok {
		return false
	}
	if heir, ours := f.heir(name, f.run); ours {
		return heir == f.task.Index()
	}
	info, err := entry.Info()
	return f.task.Index() == 0 && err == nil && time.Since(info.ModTime()) > abandonedAfter
}

// salvage can be repeated after a crash. It loses nothing even if the journal's writer is still running:
// see segment.sync.
func (o output) salvage(ext string) error {
	claimed, rest := o.hidden(claimedExt), output{o.Dir, o.Name + restSuffix}
	if ext == journalExt {
		if err := os.Rename(o.hidden(ext), claimed); err != nil {
			return err
		}
	}
	if err := errors.Join(o.removeCopies(""), rest.removeCopies("")); err != nil {
		return err
	}
	journal, err := os.Open(claimed)
	if err != nil {
		return err
	}
	defer journal.Close()
	shown, err := o.shown()
	if err != nil {
		return err
	}
	if _, err := journal.Seek(shown, io.SeekStart); err != nil {
		return err
	}
	size, err := wholeLines(journal)
	if err == nil && size > 0 {
		err = rest.publish(io.NewSectionReader(journal, shown, size), nil)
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
