package diagnosis

import "github.com/galestream/gale/api/types"

// The store of dead letters gets a remark from one share of it on, and is trouble from the other.
const (
	notableLetters  = 0.1
	alarmingLetters = 0.5
)

// deadLetters warns of a store that fills, long before that stops the topology.
func (e *exam) deadLetters() {
	store := e.Status.LetterStore
	if store == nil || store.Full < notableLetters {
		return
	}
	letters := counted(e.Status.DeadLetters, "dead letter")
	const advice = "replay or discard them with `gale dead-letters %s`"
	if store.Full >= 1 {
		e.trouble(types.FindingDeadLetters, "", "the store is full, with %s, so the next record that fails holds up the topology; "+advice, letters, e.Status.Name)
		return
	}
	e.find(store.Full >= alarmingLetters, types.FindingDeadLetters, "",
		"%s fill %s of their store, and the topology will be held up when it is full; "+advice, letters, percent(store.Full), e.Status.Name)
}
