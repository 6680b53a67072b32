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
	// A file that has not changed for settledAfter is looked at only every sweepEvery.
	settledAfter = 10 * time.Second
	sweepEvery   = time.Second
)

// line is what the job's file bolts write. Each has some of the fields.
type line struct{ N, Key, Count, Sum int64 }

// shelf follows a file bolt's folder as a reader would, and holds it to the rule that what was once visible stays so.
type shelf struct {
	dir   string
	files map[string]*shelved
	swept time.Time
}

type shelved struct {
	info    fs.FileInfo
	size    int
	digest  [sha256.Size]byte
	changed time.Time
}

func newShelf(dir string) *shelf { return &shelf{dir: dir, files: map[string]*shelved{}} }

// read yields the lines that are new. With thorough, it reads every file again whether or not it seems changed.
func (s *shelf) read(now time.Time, thorough bool, take func(line) error) error {
	entries, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); filepath.Ext(name) == ".jsonl" && s.files[name] == nil {
			s.files[name] = &shelved{digest: sha256.Sum256(nil), changed: now}
		}
	}
	sweep := thorough || now.Sub(s.swept) >= sweepEvery
	if sweep {
		s.swept = now
	}
	for name, f := range s.files {
		if thorough {
			f.info = nil
		}
		if sweep || now.Sub(f.changed) < settledAfter {
			if err := f.read(filepath.Join(s.dir, name), now, take); err != nil {
				return fmt.Errorf("the sink's file %s: %w", name, err)
			}
		}
	}
	return nil
}

func (f *shelved) read(path string, now time.Time, take func(line) error) error {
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
	*f = shelved{info, len(data), sha256.Sum256(data), now}
	return nil
}
