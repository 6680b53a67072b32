package dataplane

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/metrics"
)

const (
	maxMessage = 2 << 10
	maxStack   = 8 << 10
	// keptErrors is how many different errors are kept for each component.
	keptErrors = 5
	// loggedPerSecond bounds the errors that reach the log.
	loggedPerSecond = 10
)

type panicError struct {
	value any
	stack string
}

func (e *panicError) Error() string { return fmt.Sprintf("panic: %v", e.value) }

// Unwrap lets a panic carry a Fatal or Transient error.
func (e *panicError) Unwrap() error {
	err, _ := e.value.(error)
	return err
}

// recovered turns what recover returned into an error. It must be called while the panic unwinds.
func recovered(value any) error {
	if misuse, ok := value.(host.Misuse); ok {
		return misuse
	}
	stack := string(debug.Stack())
	// The frames above the panic are Gale's own.
	if _, below, found := strings.Cut(stack, "\npanic("); found {
		stack = "panic(" + below
	}
	return &panicError{value, clip(stack, maxStack)}
}

// guard calls user code, and returns its panic as an error.
func guard(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = recovered(value)
		}
	}()
	return f()
}

func clip(s string, limit int) string {
	if len(s) > limit {
		return strings.ToValidUTF8(s[:limit], "") + "…"
	}
	return s
}

// message is err's text. The Error method is user code too, and fmt survives its panic.
func message(err error) string { return clip(fmt.Sprint(err), maxMessage) }

// errorLog keeps a worker's latest errors for the status.
type errorLog struct {
	mu          sync.Mutex
	byComponent map[string][]metrics.Error
	second      int64
	logged      int
}

func (l *errorLog) add(component string, task int, err error, log *slog.Logger) {
	entry := metrics.Error{Component: component, Task: task, Message: message(err), Count: 1, Time: time.Now()}
	if p := (*panicError)(nil); errors.As(err, &p) {
		entry.Stack = p.stack
	}
	if !l.keep(entry) {
		return
	}
	if entry.Stack != "" {
		log = log.With("stack", entry.Stack)
	}
	log.Error(entry.Message)
}

// keep reports whether the entry should also be logged.
func (l *errorLog) keep(entry metrics.Error) bool {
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

func (l *errorLog) all() []metrics.Error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all []metrics.Error
	for _, component := range slices.Sorted(maps.Keys(l.byComponent)) {
		all = append(all, l.byComponent[component]...)
	}
	return all
}
