package join

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// grace is how long a mismatch must stand. Another task may be about to say that it has seen the missing kind.
const grace = 2 * time.Second

// retryAfter is the pause after the cluster has not answered.
const retryAfter = 5 * time.Second

// kindWatch fails a join whose sides have keys of different kinds. It talks to the cluster from a goroutine of its
// own, so tuples flow even while every node is down.
type kindWatch struct {
	plan
	task topology.Task
	// seen is by side, field and value.Kind, and belongs to the task's calls.
	seen [2][][len(keyKinds)]seenKind
	// news has room for every change to seen.
	news chan sighting
	// ended tells the goroutine that the input is over, and outcome has its answer.
	ended   chan struct{}
	outcome chan error

	// The rest belongs to the goroutine.
	shared *sharedCensus
	own    []sighting
	// reported says that this task has reported strays.
	reported bool
}

func watchKinds(task topology.Task, p plan) *kindWatch {
	w := &kindWatch{plan: p, task: task, shared: openCensus(task), ended: make(chan struct{}), outcome: make(chan error, 1)}
	for side := range w.seen {
		w.seen[side] = make([][len(keyKinds)]seenKind, p.keys)
	}
	w.news = make(chan sighting, 2*len(w.seen)*p.keys*len(keyKinds))
	task.Go(w.run)
	return w
}

// tally counts the rows that have had a kind of key, up to two.
type tally struct {
	// row is as in sighting, if there has been any.
	row          uint32
	any, several bool
}

// add reports whether that was news.
func (t *tally) add(row uint32, several bool) bool {
	before := *t
	if !t.any {
		t.row, t.any = row, true
	}
	t.several = t.several || several || row != t.row
	return *t != before
}

// seenKind is what a task has seen of one kind of key: in all, and since the first row in the latest pane.
type seenKind struct {
	all, lately tally
	pane        int64
	example     string
}

// observe notes that a side has so many rows in a pane, whose key is at some positions of a tuple. matched says that
// the other side has that key too. It reports whether the key is one of the few that tell all about the latest pane.
func (w *kindWatch) observe(side int, key topology.Tuple, positions []int, pane int64, rows int, matched bool) (telling bool) {
	for field, position := range positions {
		v := key.At(position).Scalar()
		s := &w.seen[side][field][v.Kind()]
		if s.lately.several && pane <= s.pane || !hasKind(v) {
			continue
		}
		row, several := uint32(0), matched
		if text, isText := v.Text(); isText && !bytes.ContainsAny(text, "0123456789") {
			row = crc32.ChecksumIEEE(text) // it may be a filler such as N/A, which is one stray however many rows have it
		} else {
			row, several = identify(key, positions, pane), matched || rows > 1
		}
		if !s.all.any {
			s.example = v.String()
		}
		if !s.all.any || pane > s.pane {
			s.lately, s.pane = tally{}, pane
		}
		telling = s.lately.add(row, several) || telling
		if s.all.add(row, several) {
			w.news <- sighting{Side: side, Field: field, Kind: keyKinds[v.Kind()], Example: s.example, Row: s.all.row, Several: s.all.several}
		}
	}
	return telling
}

// hasKind is false for nil, and for the blank text that stands for it in many files.
func hasKind(v value.Scalar) bool {
	text, isText := v.Text()
	return v.Kind() != value.KindNil && (!isText || len(bytes.TrimSpace(text)) > 0)
}

func identify(key topology.Tuple, positions []int, pane int64) uint32 {
	id := binary.BigEndian.AppendUint64(nil, uint64(pane))
	for _, position := range positions {
		id = key.At(position).AppendKey(id)
	}
	return crc32.ChecksumIEEE(id)
}

// finish waits for the last word on the keys, if the input is over for good.
func (w *kindWatch) finish() error {
	if !w.task.Watermark().Equal(topology.EndOfTime) {
		return nil
	}
	select {
	case w.ended <- struct{}{}:
		if err := <-w.outcome; w.task.Context().Err() == nil {
			return err
		}
	case <-w.task.Context().Done():
	}
	return nil // the task is being stopped, and whichever replaces it will be asked again
}

// run lasts as long as the task.
func (w *kindWatch) run() error {
	var due <-chan time.Time
	for {
		waited := false
		select {
		case <-w.task.Context().Done():
			return nil
		case <-w.ended:
			w.outcome <- w.conclude()
			continue
		case s := <-w.news:
			w.own = append(w.own, s)
		case <-due:
			waited = true
		}
		switch pending, err := w.check(false, waited); {
		case w.task.Context().Err() != nil:
			return nil
		case topology.IsFatal(err):
			w.task.Report(err)
			due = nil
		case err != nil:
			w.task.Log().Debug("the join will try again", "error", err)
			due = time.After(retryAfter)
		case pending:
			due = time.After(grace)
		default:
			due = nil
		}
	}
}

// conclude checks the keys at the end of the input.
func (w *kindWatch) conclude() error {
	wait := grace
	if w.task.Count() == 1 {
		wait = 0
	}
	for waited := false; ; waited = true {
		if pending, err := w.check(true, waited); err != nil || !pending {
			return err
		}
		if !retry.Sleep(w.task.Context(), wait) {
			return w.task.Context().Err()
		}
	}
}

// check shares the task's sightings. If the grace period has passed with no news, it acts on a mismatch. It reports
// whether there is one that must wait for that.
func (w *kindWatch) check(ended, waited bool) (pending bool, err error) {
	for len(w.news) > 0 {
		w.own = append(w.own, <-w.news)
	}
	before := w.shared.next
	if err := w.shared.add(w.own); err != nil {
		return false, err
	}
	m, found := w.shared.mismatch(w.keys, ended)
	if found && !m.fatal && w.shared.Reported {
		// That may have been in an earlier run, so a task that meets more of the strays says so again.
		if !w.reported && slices.ContainsFunc(w.own, m.stray.sameKind) {
			w.report(m)
		}
		return false, nil
	}
	if !found || !waited || w.shared.next != before {
		return found, nil
	}
	stored, err := w.shared.propose(w.shared.after(m, w.describe(m)))
	if stored && err == nil {
		w.report(m)
	}
	return !stored, err
}

func (w *kindWatch) report(m mismatch) {
	w.reported = true
	w.task.Report(errors.New(w.describe(m)))
}
