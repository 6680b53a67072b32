package dataplane

import (
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// noStream is the stream of a record that its spout rejected.
const noStream = -1

// maxRejectedInCall bounds the bytes that one call to Next can reject, since no checkpoint can take them before it returns.
const maxRejectedInCall = 4 * maxUnacked

var rejectedFields = []string{"raw"}

// DeadLetter implements host.SpoutRunner.
func (t *spoutTask) DeadLetter(id any, raw []byte, cause error) error {
	s := t.spout
	if s.run.spec.Config.OnFailure == topology.Halt {
		return fmt.Errorf("the record %.200q was rejected, and on_failure is halt: %s", raw, message(cause))
	}
	if !s.room() || t.emits-t.emitsAtCall > burst {
		t.awaitTurn()
		if len(s.callbacks) > maxCallbacks || s.receipts != nil && s.receipts.open.bytes > maxRejectedInCall {
			return fmt.Errorf("too many rejected records are waiting for Next to return; reject no more than %d in one call", burst)
		}
		if s.ctx.Err() != nil {
			return nil
		}
	}
	t.emits++
	if packed := packRejected(raw, cause); s.receipts != nil {
		s.receipts.addLetter(rejectedLetter(packed, s.now))
		s.receipts.add(t, id, 0)
	} else {
		s.letters.add(s.ledger.Condemn(t.place, noStream, id, packed))
	}
	return nil
}

func isRejected(r *ack.Record) bool { return r.Stream == noStream }

// packRejected returns the input as a value, and after it the text of the cause, so that the ledger's bound counts both.
func packRejected(raw []byte, cause error) []byte {
	why := message(cause)
	packed := make([]byte, 0, len(raw)+len(why)+8)
	if utf8.Valid(raw) {
		return append(wire.AppendString(packed, raw), why...)
	}
	return append(wire.AppendBytes(packed, raw), why...)
}

func rejectedLetter(packed []byte, now time.Time) control.Letter {
	raw, why := wire.Cut(packed)
	return control.Letter{Time: now.UTC(), Fields: rejectedFields, Values: raw, Error: string(why), Attempts: 1, Rejected: true}
}
