package acking

import (
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/dataplane/internal/watermark"
)

// pins keeps an executor's watermarks from overtaking the tuples that it holds. Like holds it keeps only counts, and a
// tuple that a bolt forgets holds time back for no longer than the message timeout.
type pins struct {
	timeout time.Duration

	mu sync.Mutex
	// all is oldest first.
	all []*pin
}

// pin counts the held tuples that came at the same marks.
type pin struct {
	marks *watermark.Marks
	count int
	until time.Time
}

func (ps *pins) add(marks *watermark.Marks, now time.Time) *pin {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if n := len(ps.all); n == 0 || ps.all[n-1].marks != marks {
		ps.all = append(ps.all, &pin{marks: marks})
	}
	p := ps.all[len(ps.all)-1]
	p.count++
	p.until = now.Add(ps.timeout)
	return p
}

func (ps *pins) renew(p *pin, now time.Time) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p.until = now.Add(ps.timeout)
}

// remove reports whether the tuple was the pin's last.
func (ps *pins) remove(p *pin) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p.count--
	return p.count == 0
}

// earliest returns the marks that may be sent on, or nil for any.
func (ps *pins) earliest(now time.Time) *watermark.Marks {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.all = slices.DeleteFunc(ps.all, func(p *pin) bool { return p.count == 0 || !now.Before(p.until) })
	var earliest watermark.Earliest
	for _, p := range ps.all {
		earliest.Add(p.marks)
	}
	return earliest.Marks
}
