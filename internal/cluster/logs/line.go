package logs

import (
	"bytes"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/internal/workerdir"
)

// Line is one line of a log.
type Line struct {
	// At is where it begins.
	At        Position   `json:"at"`
	Time      time.Time  `json:"time"`
	Level     slog.Level `json:"level,omitzero"`
	Component string     `json:"component,omitempty"`
	Task      int        `json:"task,omitempty"`
	Message   string     `json:"message"`
	Details   string     `json:"details,omitempty"`
	// timeOnly marks a line that has only a time, which applies to the lines before it.
	timeOnly bool
}

// parse reads a line of slog's text format. Any other is a message with no time.
func parse(text string) Line {
	rest := text
	// take removes the next attribute, if it has the key.
	take := func(key string) (value string, found bool) {
		after, found := strings.CutPrefix(rest, key+"=")
		if !found {
			return "", false
		}
		if !strings.HasPrefix(after, `"`) {
			value, rest, _ = strings.Cut(after, " ")
		} else if quoted, err := strconv.QuotedPrefix(after); err == nil {
			value, _ = strconv.Unquote(quoted) // it has just been checked
			rest = strings.TrimPrefix(after[len(quoted):], " ")
		} else {
			value, rest = after[1:], "" // The line was cut short.
		}
		return value, true
	}
	var line Line
	stamp, _ := take(slog.TimeKey)
	when, err := time.Parse(workerdir.TimeLayout, stamp)
	if err != nil || when.Year() < 2000 {
		return Line{Message: text}
	}
	line.Time, line.timeOnly = when.UTC(), rest == ""
	if line.timeOnly {
		return line
	}
	if level, _ := take(slog.LevelKey); line.Level.UnmarshalText([]byte(level)) != nil {
		return Line{Message: text}
	}
	line.Message, _ = take(slog.MessageKey)
	line.Component, _ = take("component")
	if line.Component != "" {
		task, _ := take("task")
		line.Task, _ = strconv.Atoi(task) // 0 stands for none
	}
	if stack, found := take("stack"); found {
		line.Message += "\n" + strings.TrimSpace(stack)
	}
	line.Details = rest
	return line
}

// embeddedLine returns where a line of Gale's begins after text that was printed with no line end, or 0.
func embeddedLine(text []byte) int {
	at := bytes.Index(text, []byte(workerdir.StampPrefix+"2"))
	if at <= 0 || parse(string(text[at:min(len(text), at+64)])).Time.IsZero() {
		return 0
	}
	return at
}

// markCrashes makes errors of what the Go runtime prints as a program dies. It takes lines that have no time yet.
func markCrashes(lines []Line) {
	crashing := false
	for i, line := range lines {
		crashing = line.Time.IsZero() && (crashing || workerdir.StartsCrash(line.Message))
		if crashing {
			lines[i].Level = slog.LevelError
		}
	}
}

// fillTimes gives each line that has no time that of the next that has one, or else end. It returns the earliest.
func fillTimes(lines []Line, end time.Time) time.Time {
	for i := len(lines) - 1; i >= 0; i-- {
		if lines[i].Time.IsZero() {
			lines[i].Time = end
		}
		end = lines[i].Time
	}
	return end
}
