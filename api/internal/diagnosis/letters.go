package diagnosis

import "github.com/galestream/gale/api/types"

// How full the store of dead letters must be to get a remark, and to count as trouble.
const (
	notableLetters  = 0.1
	alarmingLetters = 0.5
)

// deadLetters warns that the store is filling up, long before a full store blocks the topology.
func (e *analysis) deadLetters() {
	store := e.Status.LetterStore
	if store == nil || store.Full < notableLetters {
		return
	}
	letters := counted(e.Status.DeadLetters, "dead letter")
	const advice = "replay or discard them with `gale dead-letters %s`"
	if store.Full >= 1 {
		e.trouble(types.FindingDeadLetters, "", "the dead-letter store is full, with %s, so the next record that fails will block the topology; "+advice, letters, e.Status.Name)
		return
	}
	e.find(store.Full >= alarmingLetters, types.FindingDeadLetters, "",
		"%s fill %s of their store, and the topology will be blocked when it is full; "+advice, letters, percent(store.Full), e.Status.Name)
}
