package supervisor

import (
	"slices"
	"time"

	"github.com/galestream/gale/fsm"
)

const (
	// After unfitAfter failed launches of one worker, the node calls itself unfit for unfitFor.
	unfitAfter = 3
	unfitFor   = time.Minute
)

// JobFault is a failure to launch that would happen on any node.
type JobFault struct{ Err error }

func (f JobFault) Error() string { return f.Err.Error() }

// Trouble says why this node cannot start workers, as with a full disk, or returns "". stranded lists,
// by fsm.WorkerName, those that it has failed to.
func (s *Supervisor) Trouble() (why string, stranded []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.troubledAt) > unfitFor {
		return "", nil
	}
	for k, w := range s.workers {
		if w.misfires >= unfitAfter {
			stranded = append(stranded, fsm.WorkerName(k.topology, k.worker))
		}
	}
	slices.Sort(stranded)
	return s.trouble, stranded
}
