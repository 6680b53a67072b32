package shell

import (
	"testing"

	"pgregory.net/rapid"
)

func TestTheFeedIsNeverAheadOfAChildAndCatchesUpOnAHeartbeat(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newFlowControl(false)
		var isHeartbeat []bool
		var read int64
		readOne := func(acks bool) {
			read++
			if isHeartbeat[read-1] {
				f.synced()
			} else if acks {
				f.pass(read)
			}
		}
		for _, move := range rapid.SliceOf(rapid.IntRange(0, 4)).Draw(t, "moves") {
			switch {
			case move == 0:
				f.next()
				isHeartbeat = append(isHeartbeat, false)
			case move == 1:
				f.nextHeartbeat()
				isHeartbeat = append(isHeartbeat, true)
			case move == 2:
				f.pass(f.sent + 1)
			case read < f.sent:
				readOne(move == 3)
			}
			if f.passed > read {
				t.Fatalf("the child has read %d, but the feed is %+v", read, f)
			}
		}
		if !f.endsInHeartbeat() {
			f.nextHeartbeat()
			isHeartbeat = append(isHeartbeat, true)
		}
		for read < f.sent {
			readOne(false)
		}
		if f.unread() != 0 {
			t.Fatalf("the child has read everything, but the feed is %+v", f)
		}
	})
}
