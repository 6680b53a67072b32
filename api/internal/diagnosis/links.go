package diagnosis

import (
	"time"

	"github.com/galestream/gale/api/types"
)

// Cut is a link that does not work.
type Cut struct {
	// Link names its two ends, and Why describes the failure.
	Link, Why string
	// Stalls says that the topology still has a worker that suffers from it. For is how long that has lasted, if it is known.
	Stalls bool
	For    time.Duration
	// Evicted says that the worker is due to move.
	Evicted bool
}

// links reports whether a cut stalls the topology, which explains every wait in it.
func (e *exam) links() (stalled bool) {
	for _, c := range e.Cuts {
		stalled = stalled || c.Stalls
		switch {
		case !c.Stalls:
			e.find(false, types.FindingCluster, "", "%s is cut (%s), so the work is kept to one side of it until it heals", c.Link, brief(c.Why))
		case c.Evicted:
			e.trouble(types.FindingCluster, "", "%s is cut (%s); the work at one end moves as soon as there is room for it elsewhere", c.Link, brief(c.Why))
		default:
			e.trouble(types.FindingCluster, "", "%s has been cut for %v, though both workers run (%s); one of them is moved if that lasts", c.Link, rounded(c.For), brief(c.Why))
		}
	}
	return stalled
}
