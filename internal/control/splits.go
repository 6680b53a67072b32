package control

// SourceTimes is how far event time has come in a source of watermarks: a spout's task, or a bolt's executor. It is
// part of a stored format. Times are milliseconds since 1970, before the lag is taken off.
type SourceTimes struct {
	Component string `json:"component"`
	// Tasks is where it stands among the component's.
	Tasks  TaskRange   `json:"tasks"`
	Splits []SplitTime `json:"splits"`
}

// TaskRange is so many tasks from an index on, of a component that has Of.
type TaskRange struct {
	From  int `json:"from"`
	Count int `json:"count"`
	Of    int `json:"of"`
}

// SplitTime is a watermark.Split at a barrier.
type SplitTime struct {
	Name string `json:"name,omitempty"`
	Idle bool   `json:"idle,omitempty"`
	// High is the latest time that counts. Recent has the last few, which may be yet to be confirmed, and
	// Future is how many in a row have been ahead of the clock.
	High   int64    `json:"high"`
	Recent [3]int64 `json:"recent"`
	Future int      `json:"future,omitempty"`
	// Floor is a time that counts while it is idle, which it took over when the number of tasks changed.
	Floor *int64 `json:"floor,omitempty"`
}
