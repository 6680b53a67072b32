package types

import (
	"time"
)

// FindingDeadLetters is the kind of finding about the store of dead letters.
const FindingDeadLetters = "dead-letters"

// LetterStore describes where a topology's dead letters are kept.
type LetterStore struct {
	Bytes int64 `json:"bytes"`
	// Full is the share of the store that is in use. From 1 on it takes no more.
	Full float64 `json:"full"`
	// Unreplayable counts the tuples that the topology cannot emit again, and Reason says why.
	Unreplayable int    `json:"unreplayable,omitempty"`
	Reason       string `json:"reason,omitempty"`
}

// Replay is the progress of the latest replay of a topology's dead letters.
type Replay struct {
	Running bool `json:"running"`
	// Total is the number of dead letters that it started with, and Done is how many of them have been tried.
	Total int `json:"total"`
	Done  int `json:"done"`
	// Of those that are done, Failed are stored again because they still fail, and Kept because they could not be emitted.
	Failed int `json:"failed"`
	Kept   int `json:"kept"`
	// Reason says why one of those that were kept could not be emitted.
	Reason string `json:"reason,omitempty"`
}

// DeadLetters answers GET /api/v1/topologies/NAME/dead-letters with a page of them, oldest first.
type DeadLetters struct {
	Total   int          `json:"total"`
	Letters []DeadLetter `json:"letters"`
}

// DeadLetter is a tuple that used up its attempts. Source emitted it: a spout or, in a topology with
// checkpoints, whatever Bolt reads from.
type DeadLetter struct {
	Time   time.Time `json:"time"`
	Source string    `json:"source"`
	Stream string    `json:"stream"`
	// Values is by field.
	Values map[string]any `json:"values"`
	// Bolt failed the last attempt, with Error. It is empty after a timeout.
	Bolt     string `json:"bolt,omitempty"`
	Error    string `json:"error"`
	Attempts int    `json:"attempts"`
	// Rejected says that Source could make no tuple of some input, which is the value "raw": text or, if it is not UTF-8, bytes.
	Rejected bool `json:"rejected,omitempty"`
	// NotReplayed says why a replay leaves it stored.
	NotReplayed string `json:"not_replayed,omitempty"`
}
