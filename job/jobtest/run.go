package jobtest

import (
	"crypto/rand"
	"strings"
	"sync"
)

// Run stands for one submission of a topology. The tasks opened In it, together or one after another,
// share its id, the values that they agree on, and their stored positions.
type Run struct {
	id string
	// These map a componentKey to a string.
	agreed, positions sync.Map
}

type componentKey struct{ component, key string }

// NewRun starts a run in which nothing is agreed or stored.
func NewRun() *Run { return &Run{id: strings.ToLower(rand.Text()[:10])} }

// SetPosition stores the position of one split of a spout, as an earlier task might have.
func (r *Run) SetPosition(component, split, position string) {
	r.positions.Store(componentKey{component, split}, position)
}

// Position returns the stored position of one split of a spout.
func (r *Run) Position(component, split string) (position string, ok bool) {
	stored, _ := r.positions.Load(componentKey{component, split})
	position, ok = stored.(string)
	return position, ok
}
