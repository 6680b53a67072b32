package child

import (
	"bytes"
	"log/slog"
	"strings"
	"time"
)

const (
	// keptTail is how much of the end of the text an error shows.
	keptTail = 1200
	// A longer line than longestLine is logged in pieces.
	longestLine = 4 << 10
	// loggedPerSecond bounds the bytes that reach the log, where a line costs lineCost more than its text.
	loggedPerSecond = 1 << 20
	lineCost        = 100
)

// Log logs the text from one of a child's pipes line by line, and keeps its end. Use it from one goroutine at a time.
type Log struct {
	log        *slog.Logger
	pipe       string
	line, tail []byte

	second          int64
	logged, skipped int
}

// NewLog returns the Log of the pipe with that name.
func NewLog(log *slog.Logger, pipe string) *Log { return &Log{log: log, pipe: pipe} }

func (s *Log) Write(text []byte) (int, error) {
	s.tail = append(s.tail, text[max(0, len(text)-keptTail):]...)
	s.tail = s.tail[max(0, len(s.tail)-keptTail):]
	if now := time.Now().Unix(); now != s.second {
		s.second, s.logged = now, 0
		s.warnSkipped()
	}
	for line := range bytes.Lines(text) {
		s.line = append(s.line, line...)
		if line[len(line)-1] == '\n' || len(s.line) >= longestLine {
			s.logLine()
		}
	}
	return len(text), nil
}

func (s *Log) logLine() {
	if s.logged >= loggedPerSecond {
		s.skipped += len(s.line)
	} else if line := bytes.TrimRight(s.line, "\r\n"); len(line) > 0 {
		s.logged += len(line) + lineCost
		s.log.Info(string(line), "from", s.pipe)
	}
	s.line = s.line[:0]
}

func (s *Log) warnSkipped() {
	if s.skipped > 0 {
		s.log.Warn(s.pipe+" came too fast, and some of it was not logged", "bytes", s.skipped)
		s.skipped = 0
	}
}

// Flush logs a last line that has no end.
func (s *Log) Flush() {
	s.logLine()
	s.warnSkipped()
}

// Tail returns the end of the text.
func (s *Log) Tail() string { return strings.ToValidUTF8(strings.TrimSpace(string(s.tail)), "") }
