package file

import (
	"bytes"
	"cmp"
	"time"
)

const (
	defaultRollSize  = 32 << 20
	maxRollSize      = 256 << 20
	defaultRollAfter = 15 * time.Minute

	// copyBudget is how many bytes of whole copies may keep one file up to date before the next is started, unless the
	// settings say when. It trades disk traffic against the number of files: at 100 bytes a second a file lasts
	// about a quarter of an hour, and at a megabyte a second seven seconds.
	copyBudget = 32 << 20
	// With either setting, the budget is budgetFactor times the size to roll at, or times the default size if that is
	// more. A file of up to cheapSize is never ended for the budget's sake.
	budgetFactor, cheapSize = 16, 4 << 20
)

// rolling decides when a file is complete.
type rolling struct {
	size         int64
	age          time.Duration
	usesDefaults bool
}

func newRolling(b Bolt) rolling {
	return rolling{
		size: cmp.Or(int64(b.RollSize), defaultRollSize), age: cmp.Or(time.Duration(b.RollAfter), defaultRollAfter),
		usesDefaults: b.RollSize == 0 && b.RollAfter == 0,
	}
}

// fit returns how many bytes of whole lines a file of this size has room for. An empty file takes one line of any size.
func (r rolling) fit(size int64, lines []byte) int {
	room := max(0, r.size-size)
	if int64(len(lines)) <= room {
		return len(lines)
	}
	if n := bytes.LastIndexByte(lines[:room], '\n') + 1; n > 0 || size > 0 {
		return n
	}
	return bytes.IndexByte(lines, '\n') + 1
}

// isFull reports whether a segment is to be ended, rather than copied again.
func (r rolling) isFull(s *segment) bool {
	cost := s.copied + 2*(s.size-s.reused)
	if r.usesDefaults {
		return s.size >= r.size || cost > copyBudget
	}
	return s.size >= r.size || s.size > cheapSize && cost > budgetFactor*max(r.size, defaultRollSize)
}

func (r rolling) timeLeft(s *segment, now time.Time) time.Duration { return r.age - now.Sub(s.started) }
