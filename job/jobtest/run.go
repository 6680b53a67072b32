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

	mu        sync.Mutex
	agreed    map[componentKey]string
	positions map[componentKey]string
}

type componentKey struct{ component, key string }

// NewRun starts a run in which nothing is agreed or stored.
func NewRun() *Run {
	return &Run{id: strings.ToLower(rand.Text()[:10]), agreed: map[componentKey]string{}, positions: map[componentKey]string{}}
}

// SetPosition stores the position of one split of a spout, as an earlier task might have.
func (r *Run) SetPosition(component, split, position string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.positions[componentKey{component, split}] = position
}

// Position returns the stored position of one split of a spout.
func (r *Run) Position(component, split string) (position string, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	position, ok = r.positions[componentKey{component, split}]
	return position, ok
}

func (r *Run) hasAgreed(component, key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, ok := r.agreed[componentKey{component, key}]
	return ok
}

func (r *Run) agree(component, key, value string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if first, ok := r.agreed[componentKey{component, key}]; ok {
		return first
	}
	r.agreed[componentKey{component, key}] = value
	return value
}
