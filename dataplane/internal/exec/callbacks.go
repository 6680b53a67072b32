package exec

import "fmt"

// maxCallbacks bounds the calls to Ack and Fail that one call to Next can hold up.
const maxCallbacks = 1 << 22

// callback is a call to Ack, Fail or Drop.
type callback struct {
	task   *SpoutTask
	id     any
	failed bool
	// dropped is the cause of a failure that is final.
	dropped error
}

// QueueAck tells the task, once no call to it is in progress, that a record is done with. id may be nil.
func (t *SpoutTask) QueueAck(id any) {
	if id != nil && t.Acker != nil {
		t.spout.callbacks = append(t.spout.callbacks, callback{task: t, id: id})
	}
}

// QueueFail is like QueueAck, for a record that a Failer is to emit again.
func (t *SpoutTask) QueueFail(id any) {
	t.spout.callbacks = append(t.spout.callbacks, callback{task: t, id: id, failed: true})
}

// QueueDrop is like QueueAck, for a record of a Dropper that is given up.
func (t *SpoutTask) QueueDrop(id any, cause error) {
	t.spout.callbacks = append(t.spout.callbacks, callback{task: t, id: id, dropped: cause})
}

// HasCallbacks reports whether any of those is queued.
func (s *Spout) HasCallbacks() bool { return len(s.callbacks) > 0 }

// CheckCallbacks returns an error if so many more would be too many.
func (s *Spout) CheckCallbacks(more int) error {
	if len(s.callbacks)+more > maxCallbacks {
		return fmt.Errorf("over %d acks are waiting for Next to return; emit fewer records in one call", maxCallbacks)
	}
	return nil
}

// CallBack makes the calls that are queued.
func (s *Spout) CallBack() {
	for _, c := range s.callbacks {
		t := c.task
		switch {
		case c.dropped != nil:
			t.Report(t.Drop(c.id, c.dropped))
		case c.failed:
			t.Report(t.Fail(c.id))
			t.Exhausted = false
		default:
			t.Report(t.Ack(c.id))
		}
		t.woken.Store(true)
	}
	clear(s.callbacks)
	s.callbacks = s.callbacks[:0]
}
