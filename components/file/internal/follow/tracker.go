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
	// patience is how long a rotation may take: for so long a missing file is looked for, and a copy is left alone.
	patience = time.Minute
	// strayPatience is how long a quiet file is followed under a name that is neither wanted nor rotated.
	strayPatience = time.Hour
	// printSize is how much of an old file's text goes into its print.
	printSize = 64 << 10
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
	progress
}

// tracker knows which file is which, from one look at their folders to the next.
type tracker struct {
	pattern string
	home    home
	// history has the prints of the files that had been rotated before the run began, which are not to be read.
	history map[string]bool
	files   []*file
	serial  int
	handles int
	// strangers has what is known of the wanted files that are not followed.
	strangers map[node]*stranger
}

type stranger struct {
	stamp
	changed time.Time
	print   string
}

// survey returns the prints of the rotated files that the pattern does not name, as text to agree on.
func survey(pattern string) (string, error) {
	l, err := list(pattern)
	if err != nil {
		return "", err
	}
	var prints []string
	for _, e := range l.wanted {
		if e.matches {
			continue
		}
		if hash, err := e.print(); err == nil {
			prints = append(prints, hash)
		}
	}
	return strings.Join(prints, " "), nil
}

// print identifies a finished file by its text, under any name and packing.
func (e *entry) print() (string, error) {
	s, err := e.sample(printSize, 0)
	return strconv.FormatUint(xxh3.Hash(s.head), 36), err
}

// scan brings the files up to date. Its error is one to show, after which it has still done what it can.
func (t *tracker) scan(now time.Time) error {
	l, err := list(t.pattern)
	if err != nil {
		return err
	}
	// A file that is away with its folder must be neither forgotten nor taken for rotated.
	if err := t.home.check(l); err != nil {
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
			t.miss(f, now)
		}
	}
	if l.problem != nil {
		// What seems missing or new may only be hidden for now.
		for _, f := range missing {
			f.missing = now
		}
	}
	t.files = slices.DeleteFunc(t.files, func(f *file) bool { return f.entry == nil && f.Inode == 0 && f.Offset == 0 })
	err = t.admit(l, now)
	t.review(l, now)
	return errors.Join(l.problem, err)
}

// findByInode finds a file that has at most grown or been renamed.
func (t *tracker) findByInode(f *file, l *listing, now time.Time) bool {
	if f.Inode == 0 {
		return false
	}
	if len(l.byInode[f.Inode]) == 0 && f.entry != nil {
		l.look(f.entry.path)
	}
	if len(l.byInode[f.Inode]) == 0 {
		l.search(filepath.Dir(f.Origin))
	}
	for _, e := range l.byInode[f.Inode] {
		known := f.entry != nil && f.entry.node == e.node
		// A deleted file's inode is soon given to another.
		if e.taken || f.entry != nil && !known {
			continue
		}
		// With nothing read, no text can show that this is the same file. If it is wanted, admit will judge it as a new one.
		if f.Offset == 0 && !known && (e.isWanted() || !isRelated(e.path, f.Origin)) {
			f.Inode = 0
			return false
		}
		if unchanged := e.stamp == f.Done || known && e.stamp == f.entry.stamp && !f.suspect; !unchanged {
			s, err := e.sample(headSize, f.Offset)
			// If it cannot be read now, its turn will find out more.
			f.suspect = err != nil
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
	if f.Offset == 0 || f.handle != nil && !isDeleted(f.handle) {
		return false
	}
	var heir *entry
	var heirs sample
	for _, e := range l.search(filepath.Dir(f.Origin)) {
		if e.taken || e.Size == 0 || !isRelated(e.path, f.Origin) || t.isHistory(e) {
			continue
		}
		s, err := e.sample(headSize, f.Offset)
		if err == nil && s.continues(&f.cursor) {
			t.adopt(f, e, now)
			return true
		}
		// A copy lacks what was written between the copying and the truncation, which may have been read.
		isShort := s.packing != disk.Plain || e.Size < f.Offset
		if err == nil && f.Inode == 0 && isShort && isRotated(e.path, f.Origin) && f.startsAsPart(s.head) && (heir == nil || e.Modified < heir.Modified) {
			heir, heirs = e, s
		}
	}
	if heir == nil {
		return false
	}
	end := heir.Size
	if heirs.packing != disk.Plain {
		end = int64(len(heirs.head))
	}
	s, err := heir.sample(headSize, end)
	if err != nil {
		return false
	}
	if s.packing != disk.Plain {
		s.behind = s.head[max(0, len(s.head)-record.BehindSize):]
	}
	f.moveTo(record.Place{Offset: end, Line: f.Line}, s.head, s.behind)
	t.adopt(f, heir, now)
	return true
}

func (t *tracker) adopt(f *file, e *entry, now time.Time) {
	t.detach(f)
	f.attach(e, now)
}

func (f *file) attach(e *entry, now time.Time) {
	if f.entry == nil || f.entry.stamp != e.stamp || f.entry.path != e.path {
		f.changed = now
	}
	f.entry, f.Inode, f.missing, e.taken = e, e.inode, time.Time{}, true
}

func (t *tracker) detach(f *file) {
	if f.handle != nil {
		f.handle.Close()
		t.handles--
	}
	f.entry, f.handle, f.Done, f.tried = nil, nil, stamp{}, attempt{}
}

// miss goes on with a file that no folder shows, if it is still open.
func (t *tracker) miss(f *file, now time.Time) {
	since := f.missing
	if since.IsZero() {
		since = now
	}
	if f.handle == nil {
		f.entry = nil
	} else if info, err := f.handle.Stat(); err == nil {
		f.attach(entryOf(f.entry.path, info), now)
	} else {
		t.detach(f)
	}
	f.missing = since
}

func (t *tracker) isHistory(e *entry) bool {
	if e.matches || len(t.history) == 0 {
		return false
	}
	if s := t.strangers[e.node]; s != nil && s.stamp == e.stamp && s.print != "" {
		return t.history[s.print]
	}
	hash, err := e.print()
	if s := t.strangers[e.node]; s != nil && s.stamp == e.stamp && err == nil {
		s.print = hash
	}
	return err == nil && t.history[hash]
}

// admit starts to follow the wanted files that are new.
func (t *tracker) admit(l *listing, now time.Time) (problem error) {
	strangers := map[node]*stranger{}
	defer func() { t.strangers = strangers }()
	for _, e := range l.wanted {
		if e.taken {
			continue
		}
		known := t.strangers[e.node]
		if known == nil || known.stamp != e.stamp {
			known = &stranger{stamp: e.stamp, changed: now}
		}
		strangers[e.node] = known
		if t.isHistory(e) {
			continue
		}
		if len(t.files) >= MaxFiles {
			return fmt.Errorf("%s matches more than %d files, which is the limit; the rest wait until some that have been read are removed", t.pattern, MaxFiles)
		}
		s, err := e.sample(headSize, 0)
		isFresh := now.Sub(known.changed) < patience
		switch {
		case errors.Is(err, errChanged) || isFresh && isUnfinished(err):
		case err != nil:
			problem = disk.CannotRead(e.path, err)
		case isFresh && slices.ContainsFunc(t.files, func(f *file) bool { return f.mayBeCopiedTo(e, s.head) }):
		default:
			f := &file{cursor: cursor{Serial: t.serial, Origin: e.path}}
			f.attach(e, now)
			t.files, t.serial = append(t.files, f), t.serial+1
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

// review forgets the files that are done with, and keeps the others open.
func (t *tracker) review(l *listing, now time.Time) {
	wanted, filled := map[*entry]bool{}, map[string]bool{}
	for _, e := range l.wanted {
		wanted[e], filled[e.path] = true, e.Size > 0
	}
	t.files = slices.DeleteFunc(t.files, func(f *file) bool {
		isGone := !f.missing.IsZero() && now.Sub(f.missing) >= patience
		quiet := now.Sub(f.changed)
		if isGone && f.entry == nil || f.isDone() && (isGone && quiet >= patience || !wanted[f.entry] && quiet >= strayPatience) {
			t.detach(f)
			return true
		}
		f.replaced = f.entry != nil && (f.hasMoved() && filled[f.Origin] || filled[f.entry.rotatedFrom])
		if f.entry != nil && f.handle == nil && t.handles < maxHandles {
			f.handle, _ = f.entry.open()
			if f.handle != nil { // its turn will tell of an error
				t.handles++
			}
		}
		return false
	})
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

// hasMoved is for a file that has an entry.
func (f *file) hasMoved() bool {
	return f.entry.path != f.Origin || !f.missing.IsZero()
}
