// Package bounded reads some files as they were when the run began, shared among tasks by ranges of bytes.
package bounded

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/file/internal/record"
	"github.com/galestream/gale/components/file/internal/turns"
	"github.com/galestream/gale/components/internal/ratelimit"
	"github.com/galestream/gale/topology"
)

// maxOpen is how many files a task keeps open between their turns.
const maxOpen = 64

// Open returns a task's spout. id is in the name of all that it stores.
func Open(task topology.Task, id, pattern string, records *record.Reader, rate float64) (topology.Spout, error) {
	list, err := agreeOnList(task, id, pattern, records)
	if err != nil {
		return nil, err
	}
	splits, err := resumeAll(id, list, records.SpansLines(), task.Position)
	if err != nil {
		return nil, err
	}
	all := unfinished(list, splits)
	seen, err := checkPresent(task, all)
	if err != nil {
		return nil, err
	}
	var own []*split
	for i, split := range splits {
		if i*task.Count()/splitCount == task.Index() {
			own = append(own, split)
		}
	}
	mine := unfinished(list, own)
	r := &reader{
		task: task, folders: seen, limiter: ratelimit.New(task, rate, bytesLeft(mine), bytesLeft(all)), queue: turns.New[*part](task),
		format: records, spare: []*record.Reader{records}, open: map[*part]bool{}, moved: map[*split]bool{}, positions: map[string]string{},
	}
	for _, pieces := range mine {
		r.queue.Add(&part{pieces: pieces, pieceReader: pieceReader{log: task.Log()}}, pieces[0].Path, false)
		// A file holds event time back even before the task starts it.
		task.Reading(pieces[0].Path)
	}
	return r, nil
}

// part is what a task has left of one file. It is read in order, so for event time it is one split.
type part struct {
	pieces []*piece
	pieceReader
}

// isCostlyToReenter reports whether the part could be opened again only by reading much of it once more.
func (p *part) isCostlyToReenter() bool {
	first := p.pieces[0]
	if first.skimmed {
		return record.IsFar(max(first.from, first.offset))
	}
	return first.Whole && p.records.IsFarIn(max(first.offset, first.Lines))
}

// reader reads its files in turns.
type reader struct {
	task    topology.Task
	limiter *ratelimit.Limiter
	folders folders
	queue   *turns.Queue[*part]
	// turn has no file before the first, and once its file is finished.
	turn turns.Turn[*part]
	// hasRecord says that a record has been read and not emitted. Reading one ahead finds the end of the input without
	// a wait for the limiter.
	hasRecord bool

	// open has the parts that have a record.Reader. spare has those that are free, and format is the one to copy.
	open   map[*part]bool
	spare  []*record.Reader
	format *record.Reader

	// moved has the splits that have been read from since positions was brought up to date.
	moved     map[*split]bool
	positions map[string]string
}

func (r *reader) Next(out topology.Output) error {
	if !r.hasRecord {
		if err := r.readRecord(); err != nil || !r.hasRecord {
			return err
		}
	}
	p := r.turn.File
	if !p.records.Bad() {
		if !r.limiter.Allow() {
			return nil
		}
		p.records.Emit(out)
	}
	if p.records.Bad() {
		before, known, err := p.linesBefore()
		if err != nil {
			return r.classify(p, err)
		}
		if !known {
			r.task.Wake()
			return nil
		}
		p.records.Reject(out, p.piece.Path, before)
	}
	r.hasRecord, p.piece.offset = false, p.offset()
	r.turn.Records--
	return nil
}

// skipsPerCall keeps Next short while it passes blank rows, or finds its place in a file that cannot be entered midway.
const skipsPerCall = 1 << 14

func (r *reader) readRecord() error {
	for range skipsPerCall {
		if r.turn.Records == 0 {
			if err := r.nextTurn(); err != nil || r.turn.Records == 0 {
				return err
			}
		}
		p := r.turn.File
		var err error
		if !p.inPiece {
			r.moved[p.pieces[0].split] = true
			err = p.beginPiece(p.pieces[0])
		}
		if err == nil {
			r.hasRecord, err = p.next()
		}
		if r.hasRecord {
			return nil
		}
		if errors.Is(err, io.EOF) {
			err = r.endPiece(p)
		}
		if err != nil {
			return r.classify(p, err)
		}
	}
	r.task.Wake()
	return nil
}

// nextTurn leaves the turn with no records if there is none for now.
func (r *reader) nextTurn() error {
	last := r.turn.File
	costly := last != nil && last.isCostlyToReenter()
	if costly && len(r.open) > maxOpen {
		r.turn = r.queue.Again()
		return nil
	}
	next, ok := r.queue.Next()
	switch {
	case r.queue.Len() == 0:
		return topology.ErrEnd
	case !ok:
		return nil
	}
	var err error
	if last != nil && last != next.File && !costly && (r.turn.Probe || len(r.open) > maxOpen) {
		err = last.leave()
		r.release(last)
	}
	r.begin(next)
	if err != nil && !disk.IsIOError(err) {
		return topology.Fatal(err)
	}
	// The file that was left is checked again when it is next opened.
	return nil
}

func (r *reader) begin(turn turns.Turn[*part]) {
	p := turn.File
	if !r.open[p] {
		if len(r.spare) == 0 {
			r.spare = append(r.spare, r.format.Another())
		}
		p.records, r.spare = r.spare[len(r.spare)-1], r.spare[:len(r.spare)-1]
		r.open[p] = true
	}
	if p != r.turn.File {
		r.task.Reading(p.pieces[0].Path)
	}
	r.turn = turn
	r.moved[p.pieces[0].split] = true
}

// release takes back the record.Reader of a part whose file is closed.
func (r *reader) release(p *part) {
	r.spare = append(r.spare, p.records)
	p.records = nil
	delete(r.open, p)
}

// endPiece follows the last record of a piece.
func (r *reader) endPiece(p *part) error {
	p.inPiece = false
	if len(p.pieces) == 1 {
		if err := p.leave(); err != nil {
			return err
		}
		r.release(p)
		r.queue.Remove()
		r.turn = turns.Turn[*part]{}
		r.task.Idle(p.piece.Path)
	}
	p.piece.done = true
	p.pieces = p.pieces[1:]
	return nil
}

// classify marks an error as transient or fatal. After a transient one, the next call opens the file again, just after
// the last record emitted.
func (r *reader) classify(p *part, err error) error {
	if !disk.IsIOError(err) {
		return topology.Fatal(err)
	}
	p.close()
	r.hasRecord = false
	if path := p.piece.Path; r.folders.showRemoved(path) {
		return topology.Fatal(fmt.Errorf("%s has been removed since the run began, and not all of it is read; %s", path, putItBack))
	}
	return topology.Transient(err)
}

// Behind implements topology.Queuer. All of the input is a backlog, however low the rate.
func (*reader) Behind() bool { return true }

func (r *reader) Positions() map[string]string {
	for s := range r.moved {
		if slices.ContainsFunc(s.pieces, (*piece).begun) {
			r.positions[s.name] = s.position()
		}
	}
	clear(r.moved)
	if p := r.turn.File; p != nil {
		r.moved[p.pieces[0].split] = true
	}
	return maps.Clone(r.positions)
}

func (r *reader) Close() error {
	for p := range r.open {
		p.close()
	}
	return nil
}
