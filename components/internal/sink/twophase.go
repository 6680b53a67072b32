package sink

import "github.com/galestream/gale/topology"

// Staging is a Sink whose writes stay hidden until they are committed. Prepare makes them durable, and says where
// they are. Its Write refuses no record.
type Staging[E any] interface {
	Sink[E]
	topology.Committer
	topology.Finisher
}

// stagedBytes is how much TwoPhase gathers for one write.
const stagedBytes = 256 << 10

// NewTwoPhase returns a bolt that is a topology.Committer.
func NewTwoPhase[E any](task topology.Task, sink Staging[E]) topology.Bolt {
	return &twoPhase[E]{Staging: sink, task: task}
}

type twoPhase[E any] struct {
	Staging[E]
	task    topology.Task
	encoded []E
	batch   Batch[E]
	bytes   int
	// failed is why a Prepare failed. Every later one fails too, since a failed sync may have dropped records.
	failed error
}

// Execute makes room before it takes the tuple, so that one which fails leaves nothing behind.
func (t *twoPhase[E]) Execute(in topology.Tuple, _ topology.Output) error {
	encoded, size, err := t.Encode(t.encoded[:0], in)
	if err != nil {
		return err
	}
	t.encoded = encoded
	if t.bytes+size > stagedBytes {
		if err := t.flush(); err != nil {
			return err
		}
	}
	t.batch.Records = append(t.batch.Records, encoded...)
	t.bytes += size
	return nil
}

func (t *twoPhase[E]) flush() error {
	if err := t.Write(t.task.Context(), &t.batch); err != nil {
		return err
	}
	t.batch = Batch[E]{Records: t.batch.Records[:0]}
	t.bytes = 0
	return nil
}

func (t *twoPhase[E]) Prepare() (data []byte, err error) {
	if t.failed == nil {
		t.failed = t.flush()
	}
	if t.failed == nil {
		data, t.failed = t.Staging.Prepare()
	}
	return data, t.failed
}
