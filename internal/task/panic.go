package task

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/galestream/gale/internal/host"
)

// Bounds on the text of an error, and of a goroutine's stack.
const (
	MaxMessage = 2 << 10
	MaxStack   = 8 << 10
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

// Stack returns the stack trace of the panic behind an error, or "".
func Stack(err error) string {
	if p, ok := errors.AsType[*panicError](err); ok {
		return p.stack
	}
	return ""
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
	return &panicError{value, Clip(stack, MaxStack)}
}

// Guard calls user code, and returns its panic as an error.
func Guard(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = recovered(value)
		}
	}()
	return f()
}

// Clip truncates text to limit bytes, and marks the cut.
func Clip(s string, limit int) string {
	if len(s) > limit {
		return strings.ToValidUTF8(s[:limit], "") + "…"
	}
	return s
}

// Message is an error's text, within MaxMessage. The Error method is user code too, and fmt survives its panic.
func Message(err error) string { return Clip(fmt.Sprint(err), MaxMessage) }
