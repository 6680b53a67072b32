package inspect

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/task"
)

const (
	// keptErrors is how many different errors are kept for each component.
	keptErrors = 5
	// loggedPerSecond bounds the errors that reach the log.
	loggedPerSecond = 10
)

// Errors keeps a worker's latest errors for the status.
type Errors struct {
	mu          sync.Mutex
	byComponent map[string][]metrics.Error
	second      int64
	logged      int
}

// Add keeps an error, and logs it unless too many have been logged in this second.
func (l *Errors) Add(component string, taskID int, err error, log *slog.Logger) {
	entry := metrics.Error{Component: component, Task: taskID, Message: task.Message(err), Stack: task.Stack(err), Count: 1, Time: time.Now()}
	if !l.keep(entry) {
		return
	}
	if entry.Stack != "" {
		log = log.With("stack", entry.Stack)
	}
	log.Error(entry.Message)
}

// keep reports whether the entry should also be logged.
func (l *Errors) keep(entry metrics.Error) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byComponent == nil {
		l.byComponent = map[string][]metrics.Error{}
	}
	kept := l.byComponent[entry.Component]
	if i := slices.IndexFunc(kept, func(e metrics.Error) bool { return e.Message == entry.Message }); i >= 0 {
		entry.Count += kept[i].Count
		kept = slices.Delete(kept, i, i+1)
	} else if len(kept) == keptErrors {
		// A flood of plain errors should not push out a panic.
		oldest := max(0, slices.IndexFunc(kept, func(e metrics.Error) bool { return e.Stack == "" }))
		kept = slices.Delete(kept, oldest, oldest+1)
	}
	l.byComponent[entry.Component] = append(kept, entry)
	if second := entry.Time.Unix(); second != l.second {
		l.second, l.logged = second, 0
	}
	l.logged++
	return l.logged <= loggedPerSecond
}

// All lists them by component.
func (l *Errors) All() []metrics.Error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all []metrics.Error
	for _, component := range slices.Sorted(maps.Keys(l.byComponent)) {
		all = append(all, l.byComponent[component]...)
	}
	return all
}
