package types

// FindingDeadLetters is the kind of finding about the store of dead letters.
const FindingDeadLetters = "dead-letters"

// LetterStore describes where a topology's dead letters are kept.
type LetterStore struct {
	Bytes int64 `json:"bytes"`
	// Full is the share of the store that is in use. From 1 on it takes no more.
	Full float64 `json:"full"`
	// Unreplayable counts the tuples that the topology has no way to emit again, for Reason.
	Unreplayable int    `json:"unreplayable,omitempty"`
	Reason       string `json:"reason,omitempty"`
}

// Replay is how far the latest replay of a topology's dead letters has come.
type Replay struct {
	Running bool `json:"running"`
	// Total is the number of letters that it set out with, and Done of those that have been tried.
	Total int `json:"total"`
	Done  int `json:"done"`
	// Failed of those are stored again because they still fail, and Kept because they could not be emitted.
	Failed int `json:"failed"`
	Kept   int `json:"kept"`
	// Reason says why one of the last could not.
	Reason string `json:"reason,omitempty"`
}
