package consensus

import (
	"errors"
	"fmt"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/galestream/gale/internal/cluster/consensus/datadir"
	"github.com/galestream/gale/internal/cluster/consensus/voters"
)

// Survivor is the locked data directory of a stopped member of a cluster.
type Survivor struct {
	voters.Node
	// Others names the rest of the members.
	Others []string
	// Term and Index are those of its last entry. The survivor with the highest
	// term, and then index, has the most.
	Term, Index uint64

	dir       *datadir.Dir
	config    *raft.Config
	transport raft.Transport
}

// OpenSurvivor reads a data directory. It replays into machine all that Recover will.
func OpenSurvivor(path string, machine Applier) (*Survivor, error) {
	empty := fmt.Errorf("%s holds no member of a cluster: give the --data-dir of a node that was one", path)
	if !datadir.Exists(path) {
		return nil, empty
	}
	log := hclog.NewNullLogger()
	dir, err := datadir.Open(path, log)
	if errors.Is(err, ErrDirInUse) {
		return nil, fmt.Errorf("the data directory %s is %w: stop that node first", path, ErrDirInUse)
	} else if err != nil {
		return nil, err
	}
	s := &Survivor{dir: dir, config: raftConfig(dir.Identity.Node, log)}
	_, s.transport = raft.NewInmemTransport("")
	err = dir.Use(func() error { return s.read(raftFSM{machine}) })
	if err == nil && s.ID == "" {
		err = empty
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return s, nil
}

func (s *Survivor) read(machine raft.FSM) error {
	// GetConfiguration restores the snapshot, and marks its config as one that must never start.
	store, config := s.dir.Store(), *s.config
	configuration, err := raft.GetConfiguration(&config, machine, store, store, s.dir.Snapshots, s.transport)
	if err != nil {
		return err
	}
	for _, srv := range serversOf(configuration) {
		if srv.ID == s.dir.Identity.Node {
			s.Node = srv.Node
		} else {
			s.Others = append(s.Others, srv.Name)
		}
	}
	snapshots, err := s.dir.Snapshots.List()
	if err != nil {
		return err
	}
	if len(snapshots) > 0 {
		s.Term, s.Index = snapshots[0].Term, snapshots[0].Index
	}
	last, err := store.LastIndex()
	if err != nil {
		return err
	}
	for s.Index < last {
		var entry raft.Log
		if err := store.GetLog(s.Index+1, &entry); err != nil {
			return fmt.Errorf("entry %d of the Raft log: %w", s.Index+1, err)
		}
		if entry.Type == raft.LogCommand {
			machine.Apply(&entry)
		}
		s.Term, s.Index = entry.Term, s.Index+1
	}
	return nil
}

// Recover makes the survivor the only member of a new cluster. It replays every entry into machine, committed or not, and
// keeps machine's snapshot. After a crash it can be repeated.
func (s *Survivor) Recover(machine Applier) error {
	// The id changes first, so that the rewritten history can never reach an old member.
	if err := s.dir.Save(datadir.Identity{Node: s.ID, Cluster: datadir.NewID()}); err != nil {
		return err
	}
	alone := raft.Configuration{Servers: []raft.Server{server(s.Node)}}
	return s.dir.Use(func() error {
		return raft.RecoverCluster(s.config, raftFSM{machine}, s.dir.Store(), s.dir.Store(), s.dir.Snapshots, s.transport, alone)
	})
}

// Close frees the directory.
func (s *Survivor) Close() error { return s.dir.Close() }
