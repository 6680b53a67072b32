package local

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/durable"
	"github.com/galestream/gale/internal/wire"
)

// maxRefused bounds stored.Refused.
const maxRefused = 1024

// letterFile is a file of dead letters, and part of a stored format. Letters are synced to it before the state that covers
// them is saved. So anything that a crash leaves beyond Size will be produced again, and can be cut off.
type letterFile struct {
	Path  string `json:"path"`
	Size  int64  `json:"size"`
	Count int    `json:"count"`
}

// deadLetters logs a run's dead letters, and writes them to a file.
type deadLetters struct {
	store *store
	log   *slog.Logger
	// dir is Options.DeadLetterDir.
	dir string
	// result has only the fields that are about dead letters.
	result Result
}

// resume takes over the file of a run that was interrupted, unless it has been removed or shortened since.
func (d *deadLetters) resume() error {
	f := &d.store.Letters
	if f.Path == "" {
		return nil
	}
	info, err := os.Stat(f.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && (info.Size() < f.Size || d.dir == ""):
		*f, err = letterFile{}, nil
	case err == nil && f.Size == 0:
		err = os.Remove(f.Path)
		*f = letterFile{}
	case err == nil:
		err = os.Truncate(f.Path, f.Size)
	}
	if err != nil {
		return fmt.Errorf("cannot go on with the last run's dead letters: %w", err)
	}
	d.result.Dead, d.result.DeadLetterFile = f.Count, f.Path
	return nil
}

// close follows a run that has succeeded, so that the next one starts a file of its own.
func (d *deadLetters) close() error {
	if d.store.Letters.Path == "" {
		return nil
	}
	d.store.Letters = letterFile{}
	return d.store.save()
}

// addNow adds letters that are part of no checkpoint, and saves the state. A batch with a key is added only once.
func (d *deadLetters) addNow(batch control.LetterBatch, letters []control.Letter) error {
	if slices.Contains(d.store.Refused, batch.Key) {
		return nil
	}
	if err := d.add(batch.Source, letters); err != nil {
		return err
	}
	if batch.Key != "" {
		d.store.Refused = append(d.store.Refused[max(0, len(d.store.Refused)-maxRefused):], batch.Key)
	}
	return d.store.save()
}

// addStored adds the letters of a checkpoint, which the worker has stored as blobs.
func (d *deadLetters) addStored(batches []control.LetterBatch) error {
	for _, batch := range batches {
		data, err := d.store.get(batch.Blob)
		if err != nil {
			return err
		}
		letters, err := control.DecodeLetters(data)
		if err != nil {
			return err
		}
		if err := d.add(batch.Source, letters); err != nil {
			return err
		}
	}
	return nil
}

// add writes letters, and logs them. They count once the caller has saved the state.
func (d *deadLetters) add(source string, letters []control.Letter) error {
	if d.dir != "" {
		if err := d.write(source, letters); err != nil {
			return fmt.Errorf("write dead letters: %w", err)
		}
	}
	for _, l := range letters {
		letter := DeadLetter{Source: source, Values: l.Decode(wire.ToAny), Bolt: l.Bolt, Error: l.Error, Rejected: l.Rejected}
		if l.Rejected {
			d.log.Error("dead letter", "source", source, "raw", fmt.Sprintf("%.1000s", letter.Values["raw"]), "error", l.Error)
		} else {
			d.log.Error("dead letter", "source", source, "values", l.ByField(), "bolt", l.Bolt, "error", l.Error)
		}
		d.result.Dead++
		if len(d.result.DeadLetters) < MaxDeadLetters {
			d.result.DeadLetters = append(d.result.DeadLetters, letter)
		}
	}
	return nil
}

func (d *deadLetters) write(source string, letters []control.Letter) error {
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
	f := &d.store.Letters
	if f.Path == "" {
		if err := d.startFile(); err != nil {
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
	if err := cmp.Or(err, file.Sync(), durable.SyncDir(filepath.Dir(f.Path))); err != nil {
		return err
	}
	f.Size, f.Count = info.Size(), f.Count+len(letters)
	return nil
}

// startFile makes an empty file with a new name, and saves that before any letter is in it.
func (d *deadLetters) startFile() error {
	dir, err := filepath.Abs(d.dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, fmt.Sprintf("dead-letters-%s-%s-*.jsonl", d.store.Spec.Name, time.Now().UTC().Format("20060102T150405Z")))
	if err != nil {
		return err
	}
	d.store.Letters, d.result.DeadLetterFile = letterFile{Path: file.Name()}, file.Name()
	d.log.Warn("writing dead letters", "file", file.Name())
	return cmp.Or(file.Close(), d.store.save())
}
