package child

import (
	"bytes"
	"log/slog"
	"strings"
	"time"
)

const (
	// keptStderr is how much of the end of stderr an error shows.
	keptStderr = 1200
	// A longer line than longestLine is logged in pieces.
	longestLine = 4 << 10
	// loggedPerSecond bounds the bytes that reach the log, where a line costs lineCost more than its text.
	loggedPerSecond = 1 << 20
	lineCost        = 100
)

// stderr logs a child's stderr line by line, and keeps its end.
type stderr struct {
	log        *slog.Logger
	line, tail []byte

	second          int64
	logged, skipped int
}

func (s *stderr) Write(text []byte) (int, error) {
	s.tail = append(s.tail, text[max(0, len(text)-keptStderr):]...)
	s.tail = s.tail[max(0, len(s.tail)-keptStderr):]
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

func (s *stderr) logLine() {
	if s.logged >= loggedPerSecond {
		s.skipped += len(s.line)
	} else if line := bytes.TrimRight(s.line, "\r\n"); len(line) > 0 {
		s.logged += len(line) + lineCost
		s.log.Info(string(line), "from", "stderr")
	}
	s.line = s.line[:0]
}

func (s *stderr) warnSkipped() {
	if s.skipped > 0 {
		s.log.Warn("stderr came too fast, and some of it was not logged", "bytes", s.skipped)
		s.skipped = 0
	}
}

func (s *stderr) flush() {
	s.logLine()
	s.warnSkipped()
}

func (s *stderr) end() string { return strings.ToValidUTF8(strings.TrimSpace(string(s.tail)), "") }
