package topology

import "context"

// Committer is a sink that takes part in checkpoints, so that its readers see each record once. It needs a
// topology for which Spec.Checkpoints is true. Execute only gathers output, and Commit makes it visible.
type Committer interface {
	// Prepare is called at each checkpoint. It returns the output since the last call, or a reference to where that is
	// durably staged, or nil. Gale stores the bytes in the checkpoint, so do not modify them afterwards.
	Prepare() ([]byte, error)
	// Commit publishes what Prepare returned, once its checkpoint is committed. It is called from another goroutine,
	// in order, and again after an error. It must be idempotent: after a failure, a task is first given every batch
	// that may not have been published, even another shard's, and must skip those that were.
	Commit(ctx context.Context, batch Batch) error
}

// Auditor is a Committer whose outside system can lose what it has committed, as a database does in a failover to a
// replica that is behind. Gale keeps a receipt for each task, by which a later task can notice that.
type Auditor interface {
	Committer
	// Receipt is called after each Prepare, possibly during a Commit. It returns a short note of what is published,
	// which must cover every Commit that has returned nil, and whatever still matters of the receipts given to Audit.
	Receipt() []byte
	// Audit is called when the task opens, before any Commit, and again after an error. No checkpoint is taken until it
	// returns nil. Each receipt in the last checkpoint goes to one task, together with the batches of the task that made
	// it. That is the task with the same index, unless the number of tasks has changed.
	Audit(ctx context.Context, receipts [][]byte) error
}

// Batch is what one call to Committer.Prepare returned.
type Batch struct {
	// Run and Shard are the Task.Run and Task.Index of the task that prepared it. For one component, Run and Shard,
	// Checkpoint only increases. So to recognise duplicates it is enough to record the last one published.
	Run        string `json:"run"`
	Shard      int    `json:"shard"`
	Checkpoint uint64 `json:"checkpoint"`
	Data       []byte `json:"data"`
	// Owed is true for a batch restored from a checkpoint if, as far as Gale knows, its bolt stopped with output unpublished.
	Owed bool `json:"-"`
	// Published is true for a restored batch if Gale knows that a Commit of it has succeeded, as after a clean stop.
	Published bool `json:"-"`

	// Refuse makes dead letters of the records that the outside system rejects, and returns once they are stored.
	// Call it from Commit with all such records of the batch, in order, before publishing the others, and publish nothing
	// if it fails. Then no crash loses a record, and a repeated Commit does not duplicate the letters.
	// A sink that publishes a batch in parts calls it for each, and sets Refusal.Index.
	// With OnFailure Halt it stores nothing, and returns a Fatal error.
	Refuse func(ctx context.Context, refusals []Refusal) error `json:"-"`
}

// Refusal is a tuple that a Committer took in Execute, and cannot publish. Replaying its dead letter sends it to the same bolt.
type Refusal struct {
	// Source, Stream, Fields and Packed are what the tuple's Source, Stream, Fields and Pack returned.
	Source, Stream string
	Fields         []string
	Packed         string
	Cause          error
	// Index is the tuple's place in the batch. It tells equal tuples apart, if they are refused in separate calls.
	Index int
}
