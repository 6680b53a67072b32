package follow

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/file/internal/record"
)

const (
	// MaxFiles is the number of files that one spout can follow.
	MaxFiles = 5000
	// maxHandles is how many files are kept open between turns, which lets them be read after they are moved or deleted.
	maxHandles = 512
	// rotationTimeout is how long a rotation may take. For so long a missing file is looked for, and a new copy is not
	// read.
	rotationTimeout = time.Minute
	// renamedTimeout is how long an unchanging file is still followed after it gets a name that is neither matched nor
	// rotated.
	renamedTimeout = time.Hour
	// fingerprintSize is how much of a file's text goes into its fingerprint.
	fingerprintSize = 64 << 10
)

// file is a followed file.
type file struct {
	cursor
	// entry is where it was last seen, or nil if it cannot be read now.
	entry  *entry
	handle *os.File
	// changed is when it was last seen to grow or move, and missing since when no folder has shown it.
	changed, missing time.Time
	// replaced says that another file, which is not empty, has its first name.
	replaced bool
	// unread says that it had more than has been read, when it was last seen.
	unread bool
	progress
}

// tracker recognises the followed files from one scan to the next.
type tracker struct {
	pattern    string
	charset    disk.Charset
	rootFolder rootFolder
	// preexisting has the fingerprints of the files that were rotated before the run began. They are not read.
	preexisting map[string]bool
	files       []*file
	serial      int
	handles     int
	// candidates has what is known of the wanted files that are not followed yet.
	candidates map[fileID]*candidate
}

type candidate struct {
	stamp
	changed     time.Time
	fingerprint string
}

// rotatedFingerprints returns the fingerprints of the rotated files that the pattern does not match, as text for
// Task.Agree.
func rotatedFingerprints(pattern string, charset disk.Charset) (string, error) {
	l, err := list(pattern, charset)
	if err != nil {
		return "", err
	}
	var fingerprints []string
	for _, e := range l.wanted {
		if e.matches {
			continue
		}
		if hash, err := e.fingerprint(); err == nil {
			fingerprints = append(fingerprints, hash)
		}
	}
	return strings.Join(fingerprints, " "), nil
}

// fingerprint identifies a finished file by its text, under any name and encoding.
func (e *entry) fingerprint() (string, error) {
	s, err := e.sample(fingerprintSize, 0)
	return strconv.FormatUint(xxh3.Hash(s.head), 36), err
}

// scan brings the files up to date. An error is only to be reported: scan has still done what it can.
func (t *tracker) scan(now time.Time) error {
	l, err := list(t.pattern, t.charset)
	if err != nil {
		return err
	}
	// While the folder is unavailable, its files must be neither forgotten nor taken to be rotated.
	if err := t.rootFolder.check(l); err != nil {
		return err
	}
	var missing []*file
	for _, f := range t.files {
		if !t.findByInode(f, l, now) {
			missing = append(missing, f)
		}
	}
	for _, f := range missing {
		if !t.findByText(f, l, now) {
			t.markMissing(f, now)
		}
	}
	for _, f := range missing {
		// It must not be forgotten, or it would be read again once it shows.
		if !f.missing.IsZero() && l.mayHide(f.Origin) {
			f.missing = now
		}
	}
	t.files = slices.DeleteFunc(t.files, func(f *file) bool { return f.entry == nil && f.Inode == 0 && f.Offset == 0 })
	err = t.addNew(l, now)
	return errors.Join(l.unreadable.Err(), err, t.prune(l, now))
}

// findByInode finds a file that has at most grown or been renamed.
func (t *tracker) findByInode(f *file, l *listing, now time.Time) bool {
	if f.Inode == 0 {
		return false
	}
	if len(l.byInode[f.Inode]) == 0 && f.entry != nil {
		l.stat(f.entry.path)
	}
	if len(l.byInode[f.Inode]) == 0 {
		l.search(filepath.Dir(f.Origin))
	}
	for _, e := range l.byInode[f.Inode] {
		known := f.entry != nil && f.entry.fileID == e.fileID
		// A deleted file's inode is soon given to another.
		if e.taken || f.entry != nil && !known {
			continue
		}
		// Nothing has been read, so no text can show that this is the same file. If it is wanted, addNew treats it as a
		// new one.
		if f.Offset == 0 && !known && (e.isWanted() || !isRelated(e.path, f.Origin)) {
			f.Inode = 0
			return false
		}
		if unchanged := e.stamp == f.Done || known && e.stamp == f.entry.stamp && !f.mustVerify; !unchanged {
			s, err := e.sample(headSize, f.Offset)
			// If it cannot be read now, its turn checks it again and reports the error.
			f.mustVerify = err != nil
			if err == nil && !s.continues(&f.cursor) {
				t.detach(f)
				f.Inode = 0
				return false
			}
		}
		f.attach(e, now)
		return true
	}
	return false
}

// findByText finds the copy, plain or gzipped, of a file that has been truncated or deleted.
func (t *tracker) findByText(f *file, l *listing, now time.Time) bool {
	if f.Offset == 0 || f.handle != nil && !f.entry.isSpare() && !isDeleted(f.handle) {
		return false
	}
	var best *entry
	var bestSample sample
	for _, e := range l.search(filepath.Dir(f.Origin)) {
		if e.taken || e.Size == 0 || !isRelated(e.path, f.Origin) || t.isPreexisting(e) {
			continue
		}
		s, err := e.sample(headSize, f.Offset)
		if err == nil && s.continues(&f.cursor) {
			t.reattach(f, e, now)
			return true
		}
		// A copy lacks what was written between the copying and the truncation, which may have been read.
		isShort := !s.encoding.IsPlain() || e.Size < f.Offset
		if err == nil && f.Inode == 0 && isShort && isRotated(e.path, f.Origin) && f.startsAsPart(s.head) && (best == nil || e.Modified < best.Modified) {
			best, bestSample = e, s
		}
	}
	if best == nil {
		return false
	}
	end := best.Size
	if !bestSample.encoding.IsPlain() {
		end = int64(len(bestSample.head))
	}
	s, err := best.sample(headSize, end)
	if err != nil {
		return false
	}
	if !s.encoding.IsPlain() {
		s.behind = s.head[max(0, len(s.head)-record.BehindSize):]
	}
	f.moveTo(record.Place{Offset: end, Line: f.Line}, s.head, s.behind)
	t.reattach(f, best, now)
	return true
}

func (t *tracker) reattach(f *file, e *entry, now time.Time) {
	t.detach(f)
	f.attach(e, now)
}

func (f *file) attach(e *entry, now time.Time) {
	if f.entry == nil || f.entry.stamp != e.stamp || f.entry.path != e.path {
		f.changed = now
	}
	f.entry = e
	f.Inode = e.inode
	f.missing = time.Time{}
	e.taken = true
}

func (t *tracker) detach(f *file) {
	if f.handle != nil {
		f.handle.Close()
		t.handles--
	}
	f.entry = nil
	f.handle = nil
	f.Done = stamp{}
	f.tried = attempt{}
	f.reentry = reentry{}
}

// markMissing handles a file that is in no folder. If it is still open, reading goes on.
func (t *tracker) markMissing(f *file, now time.Time) {
	since := f.missing
	if since.IsZero() {
		since = now
	}
	if f.handle == nil {
		f.entry = nil
	} else if info, err := f.handle.Stat(); err == nil {
		e := entryOf(f.entry.path, info)
		e.charset = t.charset
		f.attach(e, now)
	} else {
		t.detach(f)
	}
	f.missing = since
}

func (t *tracker) isPreexisting(e *entry) bool {
	if e.matches || len(t.preexisting) == 0 {
		return false
	}
	if s := t.candidates[e.fileID]; s != nil && s.stamp == e.stamp && s.fingerprint != "" {
		return t.preexisting[s.fingerprint]
	}
	hash, err := e.fingerprint()
	if s := t.candidates[e.fileID]; s != nil && s.stamp == e.stamp && err == nil {
		s.fingerprint = hash
	}
	return err == nil && t.preexisting[hash]
}

// addNew starts to follow the wanted files that are new.
func (t *tracker) addNew(l *listing, now time.Time) (problem error) {
	candidates := map[fileID]*candidate{}
	defer func() { t.candidates = candidates }()
	for _, e := range l.wanted {
		if e.taken {
			continue
		}
		known := t.candidates[e.fileID]
		if known == nil || known.stamp != e.stamp {
			known = &candidate{stamp: e.stamp, changed: now}
		}
		candidates[e.fileID] = known
		if t.isPreexisting(e) {
			continue
		}
		if len(t.files) >= MaxFiles {
			return fmt.Errorf("%s matches more than %d files, which is the limit; the rest wait until some that have been read are removed", t.pattern, MaxFiles)
		}
		s, err := e.sample(headSize, 0)
		isFresh := now.Sub(known.changed) < rotationTimeout
		switch {
		case errors.Is(err, errChanged) || isFresh && isUnfinished(err):
		case err != nil:
			problem = disk.CannotRead(e.path, err)
		case isFresh && slices.ContainsFunc(t.files, func(f *file) bool { return f.mayBeCopiedTo(e, s.head) }):
		default:
			f := &file{cursor: cursor{Serial: t.serial, Origin: e.path}}
			f.attach(e, now)
			t.files = append(t.files, f)
			t.serial++
		}
	}
	return problem
}

// mayBeCopiedTo reports whether a new file may be the work of a rotation that has yet to truncate or delete f.
func (f *file) mayBeCopiedTo(e *entry, head []byte) bool {
	if e.path == f.Origin || !isRelated(e.path, f.Origin) {
		return false
	}
	if f.entry != nil {
		if own, ok := f.head(); ok {
			return bytes.HasPrefix(own, head)
		}
	}
	// It has gone since it was looked for, or the copy has come since.
	return f.Offset > 0 && f.startsAsPart(head)
}

// prune forgets the files that are gone, and keeps the others open. Its error names those that were not finished.
func (t *tracker) prune(l *listing, now time.Time) (lost error) {
	wanted, filled := map[*entry]bool{}, map[string]bool{}
	for _, e := range l.wanted {
		wanted[e], filled[e.path] = true, e.Size > 0
	}
	t.files = slices.DeleteFunc(t.files, func(f *file) bool {
		isGone := !f.missing.IsZero() && now.Sub(f.missing) >= rotationTimeout
		unchangedFor := now.Sub(f.changed)
		if isGone && f.entry == nil || f.isDone() && (isGone && unchangedFor >= rotationTimeout || !wanted[f.entry] && unchangedFor >= renamedTimeout) {
			if f.entry == nil && f.unread {
				lost = errors.Join(lost, fmt.Errorf("%s was deleted, truncated or moved away before it was read beyond line %d, so the rest is lost; keep rotated files for longer", f.Origin, f.Line))
			}
			t.detach(f)
			return true
		}
		if f.entry != nil {
			f.unread = !f.isDone()
		}
		f.replaced = f.entry != nil && (f.hasMoved() && filled[f.Origin] || filled[f.entry.rotatedFrom])
		if f.entry != nil && f.handle == nil && t.handles < maxHandles {
			f.handle, _ = f.entry.open()
			if f.handle != nil { // its turn reports any error
				t.handles++
			}
		}
		return false
	})
	return lost
}

func (f *file) isDone() bool { return f.entry != nil && f.entry.stamp == f.Done }

// head returns the start of a file that has an entry, even if it has been deleted. It reads that once in a scan.
func (f *file) head() (head []byte, ok bool) {
	if f.entry.head != nil {
		return f.entry.head, true
	}
	var s sample
	var err error
	if f.handle != nil {
		s, err = f.entry.sampleFrom(f.handle, headSize, 0)
	} else {
		s, err = f.entry.sample(headSize, 0)
	}
	ok = err == nil && f.startsAs(s.head)
	if ok {
		f.entry.head = s.head
	}
	return s.head, ok
}

// hasMoved reports whether a file, which must have an entry, has been renamed or deleted.
func (f *file) hasMoved() bool {
	return f.entry.path != f.Origin || !f.missing.IsZero()
}
