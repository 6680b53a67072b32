package cluster

import (
	"slices"

	"github.com/galestream/gale/cluster/blob"
	"github.com/galestream/gale/cluster/consensus"
	"github.com/galestream/gale/fsm"
)

// Survivor is the locked data directory of a stopped node whose cluster has lost its quorum.
type Survivor struct {
	*consensus.Survivor
	dataDir string
}

// OpenSurvivor reads a data directory and changes none of its state. The caller closes it.
func OpenSurvivor(dataDir string) (Survivor, error) {
	s, err := consensus.OpenSurvivor(dataDir, fsm.NewMachine())
	return Survivor{s, dataDir}, err
}

// Recovery says what a recovered node holds.
type Recovery struct {
	// Resuming names the topologies that will run again, and Incomplete those of which it lacks a blob.
	Resuming, Incomplete []string
}

// Recover makes the survivor a cluster of one.
func (s Survivor) Recover() (r Recovery, err error) {
	machine := fsm.NewMachine()
	if err := s.Survivor.Recover(fsm.Recovery{Machine: machine, Survivor: s.ID, Suffix: fsm.NewSuffix()}); err != nil {
		return r, err
	}
	for _, t := range machine.State().Current() {
		if t.Outcome == "" {
			r.Resuming = append(r.Resuming, t.Spec.Name)
		}
		if slices.ContainsFunc(t.Detached().Blobs(), func(name string) bool { return !blob.Held(s.dataDir, name) }) {
			r.Incomplete = append(r.Incomplete, t.Spec.Name)
		}
	}
	return r, nil
}
