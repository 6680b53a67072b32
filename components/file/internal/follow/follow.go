// Package follow reads files as they grow, appear and are rotated.
//
// A file is known by its inode and by hashes of the text that has been read, never by its name alone. One task
// follows all the files, since it takes the whole picture to tell a copy from a new file.
package follow

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/file/internal/record"
	"github.com/galestream/gale/components/file/internal/turns"
	"github.com/galestream/gale/components/internal/graph"
	"github.com/galestream/gale/components/internal/ratelimit"
	"github.com/galestream/gale/topology"
)

const (
	// The time between two scans is scanEvery, plus scanPerFile for each followed file.
	scanEvery, scanPerFile = 50 * time.Millisecond, 200 * time.Microsecond
	// settleTime is how long a rotated file must stay unchanged, once its successor has data, to count as complete.
	// A record that has no mark at its end also waits so long for more lines.
	settleTime = 5 * time.Second
	// retryEvery is how often a file that cannot be read to its end is tried again without having changed.
	retryEvery = 10 * time.Second
	// stepsPerCall keeps Next short while it skips blank rows. Opening a file, or decoding a block only to skip it,
	// counts as skipCost steps.
	stepsPerCall, skipCost = 1 << 14, 1 << 7
)

// Settings are those of the file spout. ID is in the name of all that is stored.
type Settings struct {
	ID, Pattern   string
	Rate          float64
	LastLineAfter time.Duration
}

// progress is what the spout remembers of a file from one turn to the next.
type progress struct {
	tried attempt
	// mustVerify says that the file may no longer be the cursor's, even if its stamp is unchanged.
	mustVerify bool
	// stuck is when the cursor first stood before an incomplete record, and warned says that this has been logged.
	stuck  time.Time
	warned bool
	// split is the file's name for Task.Reading while it holds event time back, and active is when it last had a
	// record.
	split  string
	active time.Time
	// context is the reader's at the cursor, if their offsets agree. It is not stored, since it depends on the settings.
	context record.Context
	reentry reentry
	// queued says that it is due a turn or is having one, and hadTurn that it has had any.
	queued, hadTurn bool
}

// attempt is the conditions under which a file had a turn. Another turn under the same ones would get no further,
// unless the first failed. complete says that the file is taken to have stopped growing.
type attempt struct {
	stamp
	complete, quiet, stopWaiting bool
}

type spout struct {
	Settings
	tracker
	task    topology.Task
	records *record.Reader
	limiter *ratelimit.Limiter
	// allowed says that the limiter has counted a record which is yet to be found.
	allowed bool
	idle    time.Duration

	nextScan, nextRetry time.Time
	// queue has the files that are due a turn. failed has those whose last ended in an error.
	queue  *turns.Queue[*file]
	failed []*file
	turn   *turn
	// share is how many more records the turn may have before another file is considered.
	share int
	// activeSplits has the files that hold event time back.
	activeSplits []*file
	// lastReported is the last scan error that was reported, so that the same one is not reported at every scan.
	lastReported string
}

// Open returns a task's spout.
func Open(task topology.Task, records *record.Reader, settings Settings) (topology.Spout, error) {
	pattern := filepath.Clean(settings.Pattern)
	if disk.IsLiteral(pattern) {
		if _, err := disk.Stat(pattern); err != nil && !disk.IsMissing(err) {
			return nil, cannotOpen(task, settings, err)
		}
		pattern = wildcards.Replace(pattern)
	}
	cursors, err := loadCursors(task, settings.ID)
	if err != nil {
		return nil, topology.Fatal(err)
	}
	slices.SortFunc(cursors, func(a, b cursor) int { return cmp.Compare(a.Serial, b.Serial) })
	rootFolder, err := checkShared(task, settings, pattern, records.Charset(), cursors)
	if err != nil {
		return nil, err
	}
	if task.Index() > 0 {
		return idleSpout{}, nil
	}
	s := &spout{Settings: settings, tracker: tracker{pattern: pattern, charset: records.Charset(), rootFolder: rootFolder}, task: task, records: records, limiter: ratelimit.New(task, settings.Rate, 1, 1), idle: graph.IdleTimeout(task)}
	preexisting, err := rotatedFingerprints(s.pattern, s.charset)
	if err != nil {
		return nil, topology.Fatal(err)
	}
	preexisting, err = task.Agree("rotated files "+s.ID, preexisting)
	if err != nil {
		return nil, err
	}
	s.queue = turns.New[*file](task)
	s.preexisting = map[string]bool{}
	for hash := range strings.FieldsSeq(preexisting) {
		s.preexisting[hash] = true
	}
	for _, c := range cursors {
		s.files = append(s.files, &file{cursor: c, unread: c.Offset > 0 && c.Done == stamp{}})
		s.serial = max(s.serial, c.Serial+1)
	}
	s.plan(task.Now())
	if len(s.files) == 0 {
		task.Log().Warn("there is no file to follow yet", "path", s.Pattern)
	}
	return s, nil
}

// idleSpout is every task but the first. It reads nothing.
type idleSpout struct{}

func (idleSpout) Next(topology.Output) error   { return topology.ErrEnd }
func (idleSpout) Positions() map[string]string { return nil }

func (s *spout) Next(out topology.Output) error {
	s.allowed = s.allowed || s.limiter.Allow()
	if !s.allowed {
		return nil
	}
	for steps := 0; steps < stepsPerCall; steps++ {
		if s.share == 0 {
			if !s.nextShare() {
				return nil
			}
			steps += skipCost
			continue
		}
		if s.turn.skipping && !s.turn.replaying {
			steps += skipCost
		}
		found, err := s.turn.step()
		switch {
		case err != nil:
			s.endTurn(err)
		case found:
			s.share--
			if !s.records.Bad() {
				s.records.Emit(out)
				s.allowed = false
			}
			if s.records.Bad() {
				s.records.Reject(out, s.turn.file.entry.path, 0)
			}
			return nil
		}
	}
	s.task.Wake()
	return nil
}

// Behind implements topology.Queuer.
func (s *spout) Behind() bool { return s.queue.Len() > 0 }

// plan scans the folders, and queues the files that have something new. There must be no turn.
func (s *spout) plan(now time.Time) {
	s.nextScan = now.Add(scanEvery + time.Duration(len(s.files))*scanPerFile)
	if !now.Before(s.nextRetry) {
		for _, f := range s.failed {
			f.tried = attempt{}
		}
		s.failed = nil
		s.lastReported = ""
		s.nextRetry = now.Add(retryEvery)
	}
	if err := s.scan(now); err != nil && err.Error() != s.lastReported {
		s.lastReported = err.Error()
		s.task.Report(err)
	}
	var due []*file
	for _, f := range s.files {
		if f.entry == nil || f.isDone() {
			continue
		}
		if next := s.attemptAt(f, now); next != f.tried || f.queued {
			f.tried, f.queued = next, true
			due = append(due, f)
			s.markActive(f, now)
		}
	}
	slices.SortStableFunc(due, byAge)
	s.queue.Clear()
	for _, f := range due {
		s.queue.Add(f, f.split, f.hadTurn)
	}
	s.activeSplits = slices.DeleteFunc(s.activeSplits, func(f *file) bool {
		if now.Sub(f.active) < s.idle {
			return false
		}
		s.task.Idle(f.split)
		f.split = ""
		return true
	})
}

// byAge puts rotated files first, since compressing one may have given it a newer modification time.
func byAge(a, b *file) int {
	switch {
	case a.replaced == b.replaced:
		return cmp.Compare(a.entry.Modified, b.entry.Modified)
	case a.replaced:
		return -1
	}
	return 1
}

func (s *spout) attemptAt(f *file, now time.Time) attempt {
	unchangedFor := now.Sub(f.changed)
	return attempt{
		stamp:    f.entry.stamp,
		complete: f.replaced && unchangedFor >= settleTime || f.hasMoved() && unchangedFor >= rotationTimeout || s.LastLineAfter > 0 && unchangedFor >= s.LastLineAfter,
		// The copy of a deleted file is known by what has been read, so the last record of that file does not wait.
		quiet:       unchangedFor >= settleTime || !f.missing.IsZero(),
		stopWaiting: !f.stuck.IsZero() && now.Sub(f.stuck) >= retryEvery,
	}
}

// markActive makes a file hold event time back, until it has been idle for the idle timeout.
func (s *spout) markActive(f *file, now time.Time) {
	f.active = now
	if f.split == "" {
		f.split = fmt.Sprintf("%s (%d)", f.Origin, f.Serial)
		s.activeSplits = append(s.activeSplits, f)
		s.task.Reading(f.split)
	}
}

// nextShare goes on with the turn or begins another, and reports false if there is nothing to read for now. To keep
// pace in event time, it interrupts a turn for a file that is further behind, or to look for one.
func (s *spout) nextShare() bool {
	byTime := s.task.Progress("").AnyOrder
	if s.turn != nil && (len(s.activeSplits) == 1 || s.turn.isCostlyToReenter()) {
		s.share = s.queue.Again().Records
		return true
	}
	if now := s.task.Now(); (byTime || s.queue.Len() == 0) && !now.Before(s.nextScan) {
		s.closeTurn()
		s.plan(now)
	}
	next, ok := s.queue.Next()
	if ok && s.turn != nil && s.turn.file != next.File {
		s.closeTurn()
	}
	if !ok || byTime && s.task.Progress(next.File.split).Ahead {
		return false
	}
	s.share = next.Records
	if s.turn == nil {
		s.beginTurn(next.File)
	}
	return true
}

func (s *spout) beginTurn(f *file) {
	s.turn, f.hadTurn = &turn{file: f, records: s.records}, true
	s.records.Growing, s.records.Quiet, s.records.StopWaiting = !f.tried.complete, f.tried.quiet, f.tried.stopWaiting
	s.task.Reading(f.split)
	if err := s.turn.begin(); err != nil {
		s.endTurn(err)
	}
}

// closeTurn saves the place of the turn, if there is one. Its file stays in the queue.
func (s *spout) closeTurn() {
	t := s.turn
	if t == nil {
		return
	}
	t.end()
	if f := t.file; t.place.Offset > 0 {
		f.active, f.stuck, f.warned = s.task.Now(), time.Time{}, false
	}
	s.turn, s.share = nil, 0
}

func (s *spout) endTurn(err error) {
	f, now := s.turn.file, s.task.Now()
	s.closeTurn()
	s.queue.Remove()
	f.queued = false
	switch {
	case errors.Is(err, errChanged):
		f.mustVerify, f.tried = true, (attempt{})
		if !f.missing.IsZero() {
			s.detach(f)
		}
	case !errors.Is(err, io.EOF):
		if !slices.Contains(s.failed, f) {
			s.failed = append(s.failed, f)
		}
		if !isUnfinished(err) || now.Sub(f.changed) >= retryEvery {
			s.task.Report(disk.CannotRead(f.entry.path, err))
		}
	case !s.records.Growing || !s.records.HasMore():
		f.Done, f.unread = f.entry.stamp, false
		// In a backlog of old files, the next must not wait for each one to become idle.
		if s.queue.Len() > 0 {
			f.active = f.changed
		}
	case f.stuck.IsZero():
		f.stuck = now
	case f.tried.stopWaiting && !f.warned:
		f.warned = true
		s.task.Log().Warn("a file's last record waits for its end; set last_line_after if such files are complete, and only lack a last LF or CRLF", "path", f.entry.path, "line", f.Line+1)
	}
}

func (s *spout) Positions() map[string]string {
	if s.turn != nil {
		s.turn.save()
	}
	return positionsOf(s.ID, s.files)
}

func (s *spout) Close() error {
	s.closeTurn()
	for _, f := range s.files {
		s.detach(f)
	}
	return nil
}
