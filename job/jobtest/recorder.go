package jobtest

import (
	"maps"
	"sync"

	"github.com/galestream/gale/topology"
)

const recorderID = "jobtest-recorder"

type streamKey struct{ component, stream string }

// recorder is a bolt that keeps the tuples of every stream that it can read.
type recorder struct {
	// mu matters only when a run is given up while its tasks are still busy.
	mu      sync.Mutex
	emitted map[streamKey][]topology.Tuple
}

// attach returns t with the recorder added. It changes t.
func (r *recorder) attach(t *topology.Topology) (*topology.Topology, error) {
	direct := map[streamKey]bool{}
	for _, bolt := range t.Spec.Bolts {
		for _, in := range bolt.Inputs {
			if in.Grouping == topology.Direct {
				direct[streamKey{in.From, in.Stream}] = true
			}
		}
	}
	r.emitted = map[streamKey][]topology.Tuple{}
	self := topology.Component{ID: recorderID, Parallelism: 1}
	for c := range t.Spec.Components() {
		for _, stream := range c.Declared.Streams {
			if key := (streamKey{c.ID, stream.Name}); !direct[key] {
				r.emitted[key] = nil
				self.Inputs = append(self.Inputs, topology.Input{From: c.ID, Stream: stream.Name})
			}
		}
	}
	if len(self.Inputs) == 0 {
		return t, nil
	}
	t.Spec.Bolts, t.Code.Bolts[recorderID] = append(t.Spec.Bolts, self), r
	return topology.Assemble(t.Spec, t.Code)
}

func (*recorder) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, nil
}

// OpenBolt forgets what came before, as a volatile topology does when it starts again.
func (r *recorder) OpenBolt(topology.Task) (topology.Bolt, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.emitted {
		r.emitted[key] = nil
	}
	return r, nil
}

func (r *recorder) Execute(in topology.Tuple, _ topology.Output) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := streamKey{in.Source(), in.Stream()}
	r.emitted[key] = append(r.emitted[key], in.Clone())
	return nil
}

func (r *recorder) take() map[streamKey][]topology.Tuple {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.emitted)
}
