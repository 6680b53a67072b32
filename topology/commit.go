package topology

import "context"

// Committer is a sink that takes part in checkpoints, so that its readers see each record once. It needs a
// topology for which Spec.Checkpoints is true. Execute only gathers output, and Commit makes it visible.
type Committer interface {
	// Prepare is called at each checkpoint. It returns the output since the last call, or a note of where that is
	// durably staged, or nothing. Gale stores it in the checkpoint, and owns it from then on.
	Prepare() ([]byte, error)
	// Commit publishes what Prepare returned, once its checkpoint is committed. It is called from another goroutine,
	// in order, and again after an error. A task that opens after a failure is first given the batches that may
	// not have been published, even another shard's, so Commit must know one that has been, and skip it.
	Commit(ctx context.Context, batch Batch) error
}

// Batch is what one call to Committer.Prepare returned.
type Batch struct {
	// Run and Shard are the Task.Run and Task.Index of the task that prepared it. Among the batches that a
	// component has under both, Checkpoint rises, so recording the last one published is enough to know them all.
	Run        string `json:"run"`
	Shard      int    `json:"shard"`
	Checkpoint uint64 `json:"checkpoint"`
	Data       []byte `json:"data"`
	// Owed marks a restored batch whose bolt, as far as Gale knows, had not published everything when it stopped.
	Owed bool `json:"-"`

	// Refuse stores records that the outside system will not take as dead letters, and returns once they are safe.
	// Commit calls it with all of the batch's, in order, before it publishes the rest, and publishes nothing if it
	// fails. So no crash loses one, and a Commit that is done again stores the same refusals only once.
	// With OnFailure Halt it stores nothing, and returns a Fatal error.
	Refuse func(ctx context.Context, refusals []Refusal) error `json:"-"`
}

// Refusal is a tuple that a Committer took in Execute, and cannot publish. A replay gives it to the same bolt.
type Refusal struct {
	// Source, Stream, Fields and Packed are what the tuple's Source, Stream, Fields and Pack returned.
	Source, Stream string
	Fields         []string
	Packed         string
	Cause          error
}
