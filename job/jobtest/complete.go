package jobtest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// completeLimit bounds a Complete whose context has no deadline.
const completeLimit = time.Minute

// Result is the outcome of a whole topology: its counts, dead letters and errors, and all that it emitted.
type Result struct {
	local.Result
	emitted map[streamKey][]topology.Tuple
}

// Complete runs a topology in this process, on the real engine and clock, until its input has ended and
// is acked. A spout that a Feed names is not opened, and emits the feed's tuples instead.
//
// The error is that of an invalid or failed topology, or says that ctx ended first; the result then holds
// what happened so far. A ctx with no deadline is given a minute. Dead letters are not an error.
func Complete(ctx context.Context, b *topology.Builder, feeds ...Feed) (Result, error) {
	t, err := b.Build()
	if err != nil {
		return Result{}, err
	}
	if err := replaceSpouts(t, feeds); err != nil {
		return Result{}, err
	}
	recorder := new(recorder)
	t, err = recorder.attach(t)
	if err != nil {
		return Result{}, err
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, completeLimit)
		defer cancel()
	}
	result, err := local.Run(ctx, t, local.Options{})
	delete(result.Counts, recorderID)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("the topology did not end (%w); its errors: %s", err, cmp.Or(strings.Join(result.Errors, "; "), "none"))
	}
	return Result{result, recorder.take()}, err
}

// Emitted returns the tuples of a component's default stream. See EmittedOn.
func (r Result) Emitted(component string) []topology.Tuple {
	return r.EmittedOn(component, topology.DefaultStream)
}

// EmittedOn returns the tuples of a stream, with each task's in order. Without checkpoints, replays appear as duplicates.
// It panics if the stream is not declared, or is read with the direct grouping.
func (r Result) EmittedOn(component, stream string) []topology.Tuple {
	tuples, recorded := r.emitted[streamKey{component, stream}]
	if !recorded {
		panic(fmt.Sprintf("jobtest: stream %q of %q was not recorded: it is not declared, or it is direct", stream, component))
	}
	return slices.Clone(tuples)
}
