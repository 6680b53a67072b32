package cluster

import (
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/blob"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/retained"
)

// Survivor is the locked data directory of a stopped node whose cluster has lost its quorum.
type Survivor struct {
	*consensus.Survivor
	// Choices says what Recover will do with each topology.
	Choices []fsm.Choice
}

// OpenSurvivor reads a data directory and changes none of its state. The caller closes it.
func OpenSurvivor(dataDir string) (Survivor, error) {
	history := fsm.NewHistory()
	s, err := consensus.OpenSurvivor(dataDir, history)
	if err != nil {
		return Survivor{}, err
	}
	checked := map[string]bool{}
	choices, err := history.Choose(retained.Read(dataDir), func(name string) bool {
		if _, done := checked[name]; !done {
			checked[name] = blob.Held(dataDir, name)
		}
		return checked[name]
	})
	if err != nil {
		s.Close()
		return Survivor{}, err
	}
	return Survivor{s, choices}, nil
}

// Recover makes the survivor a cluster of one.
func (s Survivor) Recover() error {
	return s.Survivor.Recover(fsm.Recovery{Machine: fsm.NewMachine(), Survivor: s.ID, Suffix: fsm.NewSuffix(), Choices: s.Choices})
}
