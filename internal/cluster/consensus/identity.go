package consensus

import (
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/galestream/gale/internal/cluster/consensus/datadir"
	"github.com/galestream/gale/internal/cluster/consensus/founding"
)

var errOtherCluster = errors.New("this node is in another cluster")

// identity guards a node's one move from empty to member. Pledging, founding
// and entering share its lock, so only one of them can win.
type identity struct {
	dir     *datadir.Dir
	changed func()
	fail    func(error)

	mu      sync.Mutex
	cluster string
	pledge  founding.Pledge
}

func (i *identity) Cluster() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.cluster
}

func (i *identity) Enter(cluster string) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch i.cluster {
	case "":
		return i.save(cluster, nil)
	case cluster:
		return nil
	default:
		return errOtherCluster
	}
}

// grant pledges this node to founder, if it is empty and free.
func (i *identity) grant(founder string) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.cluster == "" && i.pledge.Grant(founder, time.Now())
}

// found makes a new cluster, whose first Raft entry bootstrap must write.
func (i *identity) found(founders []raft.Server, bootstrap func() error) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.cluster != "" {
		return errOtherCluster
	}
	if err := i.save(datadir.NewID(), founders); err != nil {
		return err
	}
	if err := bootstrap(); err != nil {
		return err
	}
	return i.save(i.cluster, nil)
}

func (i *identity) save(cluster string, founders []raft.Server) error {
	if err := i.dir.Save(datadir.Identity{Node: i.dir.Identity.Node, Cluster: cluster, Founders: founders}); err != nil {
		i.fail(err)
		return err
	}
	i.cluster = cluster
	i.changed()
	return nil
}
