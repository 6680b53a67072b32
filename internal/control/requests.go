package control

import "time"

// Request is one durable change that a worker asks for. Exactly one field is set. Each is safe to repeat.
type Request struct {
	Register *Register `json:"register,omitempty"`
	Up       *Up       `json:"up,omitempty"`
	Ended    *Ended    `json:"ended,omitempty"`
	Restart  *Restart  `json:"restart,omitempty"`
	Fail     *Fail     `json:"fail,omitempty"`
	Agree    *Agree    `json:"agree,omitempty"`
	Save     *Save     `json:"save,omitempty"`
	Resume   *Resume   `json:"resume,omitempty"`
	Bury     *Bury     `json:"bury,omitempty"`
	Replayed *Replayed `json:"replayed,omitempty"`
}

// Reply answers a Request.
type Reply struct {
	// Fenced says that the worker has been superseded, and nothing was changed.
	Fenced bool `json:"fenced,omitempty"`
	// Error is why the request was refused.
	Error string `json:"error,omitempty"`
	// Index answers Register, with that of the first orders that include the worker.
	Index uint64 `json:"index,omitempty"`
	// Value answers Agree, and Positions answers Resume.
	Value     string            `json:"value,omitempty"`
	Positions map[string]string `json:"positions,omitempty"`
}

// Register announces a worker that has just started.
type Register struct {
	Protocol int    `json:"protocol"`
	Addr     string `json:"addr"`
	PID      int    `json:"pid"`
}

// Up says that the worker has linked to its peers and opened its tasks.
type Up struct {
	Epoch uint32 `json:"epoch"`
}

// Ended says that every task of the worker has ended, and gives their final counts by component.
type Ended struct {
	Generation uint64 `json:"generation"`
	Counts     Totals `json:"counts"`
}

// Restart asks for a volatile topology to start again from the beginning.
type Restart struct {
	Epoch  uint32 `json:"epoch"`
	Reason string `json:"reason"`
	Blame  Blame  `json:"blame,omitempty"`
}

// Fail ends the topology with an error.
type Fail struct {
	Reason string `json:"reason"`
}

// Agree proposes a value for a key, which the first proposal wins.
type Agree struct {
	Component string `json:"component"`
	Key       string `json:"key"`
	Value     string `json:"value"`
}

// Save stores the positions of some of a spout's splits.
type Save struct {
	Epoch     uint32            `json:"epoch"`
	Component string            `json:"component"`
	Positions map[string]string `json:"positions"`
}

// Resume asks for a spout's stored positions.
type Resume struct {
	Component string `json:"component"`
}

// Bury stores dead letters. The node that takes it moves Letters into a blob before it commits the rest.
type Bury struct {
	Epoch   uint32      `json:"epoch"`
	Batch   LetterBatch `json:"batch"`
	Letters []Letter    `json:"letters,omitempty"`
}

// Replayed says that every letter of a batch has been processed, or stored again.
type Replayed struct {
	Blob string `json:"blob"`
}

// LetterBatch refers to a blob of dead letters from one spout.
type LetterBatch struct {
	Blob  string `json:"blob"`
	Spout string `json:"spout"`
	Count int    `json:"count"`
}

// Letter is a spout tuple that used up its attempts. It is part of a stored format.
type Letter struct {
	Time   time.Time `json:"time"`
	Stream string    `json:"stream"`
	Fields []string  `json:"fields"`
	// Values holds one msgpack value for each field.
	Values []byte `json:"values"`
	// DirectTo is the bolt that the tuple was emitted directly to, if any, and DirectIndex the index of its task.
	DirectTo    string `json:"direct_to,omitempty"`
	DirectIndex int    `json:"direct_index,omitempty"`
	// Bolt failed the last attempt, with Error. It is empty after a timeout.
	Bolt     string `json:"bolt,omitempty"`
	Error    string `json:"error"`
	Attempts int    `json:"attempts"`
}
