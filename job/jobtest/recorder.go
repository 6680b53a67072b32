package jobtest

import (
	"context"
	"crypto/rand"
	"maps"
	"sync"

	"github.com/galestream/gale/topology"
)

const recorderID = "jobtest-recorder"

type streamKey struct{ component, stream string }

// recorder is a bolt that keeps the tuples of every stream that it can read.
type recorder struct {
	// prepared holds the tuples that wait for a checkpoint.
	prepared sync.Map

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

func (r *recorder) OpenBolt(task topology.Task) (topology.Bolt, error) {
	if task.Spec().Checkpoints() {
		return &committingRecorder{recorder: r}, nil
	}
	return r, nil
}

func (r *recorder) Execute(in topology.Tuple, _ topology.Output) error {
	r.add(in.Clone())
	return nil
}

func (r *recorder) add(tuples ...topology.Tuple) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, in := range tuples {
		key := streamKey{in.Source(), in.Stream()}
		r.emitted[key] = append(r.emitted[key], in)
	}
}

// committingRecorder leaves out what a rollback undoes.
type committingRecorder struct {
	recorder *recorder
	gathered []topology.Tuple
}

func (c *committingRecorder) Execute(in topology.Tuple, _ topology.Output) error {
	c.gathered = append(c.gathered, in.Clone())
	return nil
}

func (c *committingRecorder) Prepare() ([]byte, error) {
	if len(c.gathered) == 0 {
		return nil, nil
	}
	name := rand.Text()
	c.recorder.prepared.Store(name, c.gathered)
	c.gathered = nil
	return []byte(name), nil
}

func (c *committingRecorder) Commit(_ context.Context, batch topology.Batch) error {
	if tuples, waiting := c.recorder.prepared.LoadAndDelete(string(batch.Data)); waiting {
		c.recorder.add(tuples.([]topology.Tuple)...)
	}
	return nil
}

func (r *recorder) take() map[streamKey][]topology.Tuple {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.emitted)
}
