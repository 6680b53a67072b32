// Package eventtime works out an executor's watermarks: from its splits for a spout, and from its senders for a bolt.
// It saves those in checkpoints, and carries on from there. The clock is an input.
//
// A watermark is always made where the splits are read, even if only a bolt downstream finds the records' times:
//
//  1. The Source of a task gives each record an origin, which the tuples that follow from it keep.
//  2. The bolt's Finder notes the last few times of each split, and sends these samples back to the source.
//  3. The source takes them as it would take its own times, and sends the result as a feed beside its watermark.
//  4. Inputs combines the feeds and passes them on, as it does watermarks. At the bolt, its feed becomes its watermark.
//
// A sample is of records that have been emitted, so no later record of the split is earlier. And a feed travels
// behind all the earlier ones, on every path. So it does not matter which tasks get a split's records, or how fast.
package eventtime

import (
	"time"

	"github.com/galestream/gale/internal/wire"
)

// Gap is the least time between two watermarks from one executor.
const Gap = 20 * time.Millisecond

// timeOf returns the event time in one field of a tuple. A tuple that has none is left to the bolt that needs it.
func timeOf(values []byte, field int) (millis int64, ok bool) {
	value, _ := wire.At(values, field)
	if millis, ok := wire.PlainMillis(value); ok {
		return millis, true
	}
	t, err := wire.ToTime(value)
	return t.UnixMilli(), err == nil
}
