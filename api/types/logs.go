package types

import "time"

// Logs answers GET /api/v1/topologies/NAME/logs?component=ID&limit=N&after=CURSOR with lines of all its workers, oldest
// first: the latest or, given a cursor, those that follow it.
type Logs struct {
	Lines []LogLine `json:"lines"`
	// Cursor is the value of `after` for the next call.
	Cursor string `json:"cursor"`
	// More says that lines after the cursor are already there.
	More bool `json:"more,omitempty"`
	// Missing names the nodes that did not answer.
	Missing []string `json:"missing,omitempty"`
}

// LogLine is one line of a worker's log. For a line that a program printed itself, only Message comes from the program.
type LogLine struct {
	Time time.Time `json:"time"`
	// Level is debug, info, warn or error.
	Level     string `json:"level"`
	Node      string `json:"node"`
	Worker    int    `json:"worker"`
	Component string `json:"component,omitempty"`
	Task      int    `json:"task,omitempty"`
	Message   string `json:"message"`
	// Details has its other attributes, as key=value.
	Details string `json:"details,omitempty"`
}

// LogLevels lists the levels, from the most that is logged to the least.
var LogLevels = []string{"debug", "info", "warn", "error"}

// LogLevel is the body and the answer of PUT /api/v1/topologies/NAME/log-level, and the answer of GET.
type LogLevel struct {
	Level string `json:"level"`
}
