package state

// Disk is an ordered map of bytes, where one store keeps what does not fit its Budget. It need not outlast the
// process, since checkpoints are the durable copy. One goroutine uses it at a time.
//
// A read that fails makes the call in progress fail, through no fault of its tuple. So an implementation must stop
// the task's work from being committed before it returns any error. A write that fails loses nothing.
type Disk interface {
	// Get returns a value, or nil. It is valid until the next call of a method.
	Get(key []byte) ([]byte, error)
	// Scan yields the entries from one key up to, but not including, another. Each is valid during its call, which
	// may use Get and Scan.
	Scan(from, to []byte, backward bool, yield func(key, value []byte) bool) error
	// Write stores entries, which come in no order and each with a key of its own. An empty value deletes. The bytes of
	// each are valid until the next.
	Write(entries func(yield func(key, value []byte) bool)) error
	// DeleteRange deletes what Scan would yield.
	DeleteRange(from, to []byte) error
	// Close deletes everything.
	Close()
}
