// Package bounded reads some files as they were when the run began, shared among tasks by ranges of bytes.
package bounded

import (
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/file/internal/record"
	"github.com/galestream/gale/components/internal/ratelimit"
	"github.com/galestream/gale/topology"
)

// Open returns a task's spout. id is in the name of all that it stores.
func Open(task topology.Task, id, pattern string, records *record.Reader, rate float64) (topology.Spout, error) {
	inputs, err := agreeOnInputs(task, id, pattern, records.Charset())
	if err != nil {
		return nil, err
	}
	splits, err := resumeAll(id, inputs, records.SpansLines(), task.Position)
	if err != nil {
		return nil, err
	}
	seen, err := checkPresent(task, splits)
	if err != nil {
		return nil, err
	}
	r := &reader{task: task, folders: seen, positions: map[string]string{}, current: pieceReader{records: records, log: task.Log()}}
	var mine, total int64
	for i, split := range splits {
		total += split.bytesLeft()
		if i*task.Count()/splitCount == task.Index() && !split.done() {
			r.splits = append(r.splits, split)
			mine += split.bytesLeft()
		}
	}
	// A file holds event time back even before the task starts it.
	for _, in := range unfinishedFiles(r.splits) {
		task.Reading(in.Path)
	}
	r.limiter = ratelimit.New(task, rate, mine, total)
	return r, nil
}

// reader reads one split at a time, so that few positions change between saves.
type reader struct {
	task    topology.Task
	limiter *ratelimit.Limiter
	folders folders
	// splits are the task's unfinished ones. The first is being read.
	splits    []*split
	positions map[string]string
	current   pieceReader
	// hasRecord says that a record has been read and not emitted. Reading one ahead finds the end of the input without
	// a wait for the limiter.
	hasRecord bool
	// reading is the file that Task.Reading was last told of. A task's part of a file is contiguous and is
	// read in order, so for event time it is one split.
	reading string
}

// switchTo tells Gale which file the next lines come from, or with "" that there are no more.
func (r *reader) switchTo(path string) {
	if path == r.reading {
		return
	}
	if r.reading != "" {
		r.task.Idle(r.reading)
	}
	r.reading = path
	if path != "" {
		r.task.Reading(path)
	}
}

func (r *reader) Next(out topology.Output) error {
	if !r.hasRecord {
		if err := r.readRecord(); err != nil || !r.hasRecord {
			return err
		}
	}
	p := &r.current
	if !p.records.Bad() {
		if !r.limiter.Allow() {
			return nil
		}
		p.records.Emit(out)
	}
	if p.records.Bad() {
		before, known, err := p.linesBefore()
		if err != nil {
			return r.classify(err)
		}
		if !known {
			r.task.Wake()
			return nil
		}
		p.records.Reject(out, p.piece.Path, before)
	}
	r.hasRecord, r.splits[0].offset = false, p.offset()
	return nil
}

// skipsPerCall keeps Next short while it passes blank rows, or finds its place in a file that cannot be entered midway.
const skipsPerCall = 1 << 14

func (r *reader) readRecord() error {
	for skips := 0; len(r.splits) > 0; skips++ {
		if skips == skipsPerCall {
			r.task.Wake()
			return nil
		}
		s := r.splits[0]
		var err error
		if !r.current.inPiece {
			r.switchTo(s.pieces[s.piece].Path)
			err = r.current.beginPiece(s.pieces[s.piece], s.offset)
		}
		if err == nil {
			r.hasRecord, err = r.current.next(s.offset)
		}
		switch {
		case r.hasRecord:
			return nil
		case errors.Is(err, io.EOF):
			if err := r.current.endPiece(r.nextPath()); err != nil {
				return r.classify(err)
			}
			s.piece, s.offset = s.piece+1, 0
			if s.done() {
				r.positions[s.name] = s.position()
				r.splits = r.splits[1:]
			}
		case err != nil:
			return r.classify(err)
		}
	}
	r.switchTo("")
	return topology.ErrEnd
}

// nextPath is the file of the piece after the one that is being read, or "".
func (r *reader) nextPath() string {
	switch s := r.splits[0]; {
	case s.piece+1 < len(s.pieces):
		return s.pieces[s.piece+1].Path
	case len(r.splits) > 1:
		return r.splits[1].pieces[r.splits[1].piece].Path
	}
	return ""
}

// classify marks an error as transient or fatal. After a transient one, the next call opens the file again, just after
// the last record emitted.
func (r *reader) classify(err error) error {
	if !disk.IsIOError(err) {
		return topology.Fatal(err)
	}
	r.current.close()
	r.hasRecord = false
	if path := r.current.piece.Path; r.folders.showRemoved(path) {
		return topology.Fatal(fmt.Errorf("%s has been removed since the run began, and not all of it is read; %s", path, putItBack))
	}
	return topology.Transient(err)
}

// Behind implements topology.Queuer. All of the input is a backlog, however low the rate.
func (*reader) Behind() bool { return true }

func (r *reader) Positions() map[string]string {
	if len(r.splits) > 0 && r.splits[0].begun() {
		r.positions[r.splits[0].name] = r.splits[0].position()
	}
	return maps.Clone(r.positions)
}

func (r *reader) Close() error {
	r.current.close()
	return nil
}
