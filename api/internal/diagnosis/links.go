package diagnosis

import (
	"time"

	"github.com/galestream/gale/api/types"
)

// Cut is a link that does not work.
type Cut struct {
	// Link names its two ends, and Why describes the failure.
	Link, Why string
	// Stalls says that the topology still has a worker that needs the link. For is how long that has lasted, if it is known.
	Stalls bool
	For    time.Duration
	// Evicted says that the worker is due to move.
	Evicted bool
}

// links reports whether a cut stalls the topology, which explains every wait in it.
func (e *analysis) links() (stalled bool) {
	for _, c := range e.Cuts {
		stalled = stalled || c.Stalls
		switch {
		case !c.Stalls:
			e.find(false, types.FindingCluster, "", "%s is cut (%s), so workers are kept on one side of it until it works again", c.Link, firstLine(c.Why))
		case c.Evicted:
			e.trouble(types.FindingCluster, "", "%s is cut (%s); the worker at one end will be moved as soon as another node has a free slot", c.Link, firstLine(c.Why))
		default:
			e.trouble(types.FindingCluster, "", "%s has been cut for %v, though both workers are running (%s); if that continues, one of them will be moved", c.Link, rounded(c.For), firstLine(c.Why))
		}
	}
	return stalled
}
