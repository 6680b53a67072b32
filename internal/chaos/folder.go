package chaos

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	// A file that has not changed for idleAfter is looked at only every scanEvery.
	idleAfter = 10 * time.Second
	scanEvery = time.Second
)

// line is what the job's file bolts write. Each has some of the fields.
type line struct{ N, Key, Count, Sum int64 }

// outputFolder follows a file bolt's folder as a reader would, and checks that what was once visible never changes.
type outputFolder struct {
	dir      string
	files    map[string]*outputFile
	lastScan time.Time
}

type outputFile struct {
	info    fs.FileInfo
	size    int
	digest  [sha256.Size]byte
	changed time.Time
}

func newOutputFolder(dir string) *outputFolder {
	return &outputFolder{dir: dir, files: map[string]*outputFile{}}
}

// read calls take with each new line. With rereadAll, it reads every file again whether or not it seems changed.
func (o *outputFolder) read(now time.Time, rereadAll bool, take func(line) error) error {
	entries, err := os.ReadDir(o.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); filepath.Ext(name) == ".jsonl" && o.files[name] == nil {
			o.files[name] = &outputFile{digest: sha256.Sum256(nil), changed: now}
		}
	}
	scanAll := rereadAll || now.Sub(o.lastScan) >= scanEvery
	if scanAll {
		o.lastScan = now
	}
	for name, f := range o.files {
		if rereadAll {
			f.info = nil
		}
		if scanAll || now.Sub(f.changed) < idleAfter {
			if err := f.read(filepath.Join(o.dir, name), now, take); err != nil {
				return fmt.Errorf("the sink's file %s: %w", name, err)
			}
		}
	}
	return nil
}

func (f *outputFile) read(path string, now time.Time, take func(line) error) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("it was visible, and has vanished")
	case err != nil || f.info != nil && info.Size() == f.info.Size() && info.ModTime().Equal(f.info.ModTime()):
		return err
	}
	data, err := os.ReadFile(path)
	switch {
	case err != nil:
		return err
	case len(data) < f.size || sha256.Sum256(data[:f.size]) != f.digest:
		return errors.New("lines that were visible have vanished or changed")
	case len(data) > 0 && data[len(data)-1] != '\n':
		return errors.New("it shows part of a line")
	}
	for text := range bytes.Lines(data[f.size:]) {
		var l line
		if err := json.Unmarshal(text, &l); err != nil {
			return err
		}
		if err := take(l); err != nil {
			return err
		}
	}
	*f = outputFile{info, len(data), sha256.Sum256(data), now}
	return nil
}
