// Package liblog carries the text logs of memberlist and Raft into slog. Both
// repeat themselves many times a second about a dead peer, so each kind of
// line passes only now and then.
package liblog

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"
	"unicode"
)

const (
	quietPeriod = 30 * time.Second
	maxKinds    = 256
)

// levels lowers each line by one step. What the libraries call an error is, to a cluster, a fault that it is built to
// tolerate.
var levels = map[string]slog.Level{
	"[ERR]":   slog.LevelWarn,
	"[ERROR]": slog.LevelWarn,
	"[WARN]":  slog.LevelInfo,
}

// Writer returns a writer that takes one "[LEVEL] text" line in each Write.
func Writer(log *slog.Logger) io.Writer {
	return &writer{log: log, kinds: map[string]*history{}}
}

type writer struct {
	log *slog.Logger

	mu    sync.Mutex
	kinds map[string]*history
}

type history struct {
	passed  time.Time
	dropped int
}

func (w *writer) Write(line []byte) (int, error) {
	tag, text, _ := strings.Cut(string(line), " ")
	level, known := levels[tag]
	if !known {
		level = slog.LevelDebug
	}
	ctx := context.Background()
	if !w.log.Enabled(ctx, level) {
		return len(line), nil
	}
	text = strings.TrimSpace(text)
	switch dropped, pass := w.admit(kindOf(text)); {
	case pass && dropped > 0:
		w.log.Log(ctx, level, text, "similar_dropped", dropped)
	case pass:
		w.log.Log(ctx, level, text)
	}
	return len(line), nil
}

// kindOf returns the opening words of a line, up to its first variable part.
func kindOf(text string) string {
	variable := func(r rune) bool { return unicode.IsDigit(r) || strings.ContainsRune(`="'(`, r) }
	if end := strings.IndexFunc(text, variable); end >= 0 {
		return text[:end]
	}
	return text
}

func (w *writer) admit(kind string) (dropped int, pass bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if past, seen := w.kinds[kind]; seen {
		if time.Since(past.passed) < quietPeriod {
			past.dropped++
			return 0, false
		}
		dropped = past.dropped
	} else if len(w.kinds) == maxKinds {
		clear(w.kinds)
	}
	w.kinds[kind] = &history{passed: time.Now()}
	return dropped, true
}
