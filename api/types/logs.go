package types

import "time"

// Logs answers GET /api/v1/topologies/NAME/logs?component=ID&limit=N&after=CURSOR with lines of all its workers, oldest
// first: the latest or, given a cursor, those that follow it.
type Logs struct {
	Lines []LogLine `json:"lines"`
	// Cursor is what to ask after next.
	Cursor string `json:"cursor"`
	// More says that lines after the cursor are already there.
	More bool `json:"more,omitempty"`
	// Missing names the nodes that did not answer.
	Missing []string `json:"missing,omitempty"`
}

// LogLine is one line of a worker's log. Of what a program printed by itself, only the Message is its own.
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
