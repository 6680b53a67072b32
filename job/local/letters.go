package local

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/control"
)

// maxRefused bounds stored.Refused.
const maxRefused = 1024

// letterFile is a file of dead letters, and part of a stored format. Letters are synced to it before the state that
// passes them is saved, so whatever a crash leaves beyond Size will be made again.
type letterFile struct {
	Path  string `json:"path"`
	Size  int64  `json:"size"`
	Count int    `json:"count"`
}

// resumeLetters takes over the file of a run that was cut short, unless it has been removed or changed since.
func (c *cluster) resumeLetters() error {
	f := &c.store.Letters
	if f.Path == "" {
		return nil
	}
	info, err := os.Stat(f.Path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && (info.Size() < f.Size || c.letterDir == "") {
		*f = letterFile{}
		return nil
	}
	if err == nil && f.Size == 0 {
		err = os.Remove(f.Path)
		*f = letterFile{}
	} else if err == nil {
		err = os.Truncate(f.Path, f.Size)
	}
	if err != nil {
		return fmt.Errorf("cannot go on with the last run's dead letters: %w", err)
	}
	c.result.Dead, c.result.DeadLetterFile = f.Count, f.Path
	return nil
}

// closeLetters follows a run that has ended well. The next starts a file of its own.
func (c *cluster) closeLetters() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.store.Letters.Path == "" {
		return nil
	}
	c.store.Letters = letterFile{}
	return c.store.save()
}

// buryNow stores letters that are part of no checkpoint.
func (c *cluster) buryNow(bury *control.Bury) error {
	if err := c.bury(bury.Batch.Source, bury.Letters); err != nil {
		return err
	}
	if key := bury.Batch.Key; key != "" {
		c.store.Refused = c.store.Refused[max(0, len(c.store.Refused)-maxRefused):]
		c.store.Refused = append(c.store.Refused, key)
	}
	return c.store.save()
}

// bury writes letters, and logs them. They count once the caller has saved the state.
func (c *cluster) bury(source string, letters []control.Letter) error {
	if c.letterDir != "" {
		if err := c.writeLetters(source, letters); err != nil {
			return fmt.Errorf("write dead letters: %w", err)
		}
	}
	for _, l := range letters {
		letter := DeadLetter{Source: source, Values: l.ByField(), Bolt: l.Bolt, Error: l.Error, Rejected: l.Rejected}
		if l.Rejected {
			c.log.Error("dead letter", "source", source, "raw", fmt.Sprintf("%.1000s", letter.Values["raw"]), "error", l.Error)
		} else {
			c.log.Error("dead letter", "source", source, "values", letter.Values, "bolt", l.Bolt, "error", l.Error)
		}
		c.result.Dead++
		if len(c.result.DeadLetters) < MaxDeadLetters {
			c.result.DeadLetters = append(c.result.DeadLetters, letter)
		}
	}
	return nil
}

func (c *cluster) writeLetters(source string, letters []control.Letter) error {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for _, l := range letters {
		if err := encoder.Encode(types.DeadLetter{
			Time: l.Time, Source: source, Stream: l.Stream, Values: l.ByField(),
			Bolt: l.Bolt, Error: l.Error, Attempts: l.Attempts, Rejected: l.Rejected,
		}); err != nil {
			return err
		}
	}
	f := &c.store.Letters
	if f.Path == "" {
		if err := c.startLetterFile(); err != nil {
			return err
		}
	}
	// A file that has been moved away meanwhile is made again.
	file, err := os.OpenFile(f.Path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Write(lines.Bytes()); err != nil {
		return err
	}
	info, err := file.Stat()
	if err := cmp.Or(err, file.Sync(), syncFolder(filepath.Dir(f.Path))); err != nil {
		return err
	}
	f.Size, f.Count = info.Size(), f.Count+len(letters)
	return nil
}

// startLetterFile makes an empty file with a new name, and saves that before any letter is in it.
func (c *cluster) startLetterFile() error {
	dir, err := filepath.Abs(c.letterDir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, fmt.Sprintf("dead-letters-%s-%s-*.jsonl", c.orders.Spec.Name, time.Now().UTC().Format("20060102T150405Z")))
	if err != nil {
		return err
	}
	c.store.Letters, c.result.DeadLetterFile = letterFile{Path: file.Name()}, file.Name()
	c.log.Warn("writing dead letters", "file", file.Name())
	return cmp.Or(file.Close(), c.store.save())
}

func syncFolder(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
