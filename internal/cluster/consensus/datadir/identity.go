package datadir

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/galestream/gale/internal/durable"
	"github.com/hashicorp/raft"
)

const (
	// format is the version of the whole directory's layout.
	format = 1

	// IDLength is the length of a node's or a cluster's id.
	IDLength = 20
)

// Identity says whose directory this is.
type Identity struct {
	Node string `json:"node"`
	// Cluster is written before any Raft state, so a node without it has none.
	Cluster string `json:"cluster,omitempty"`
	// Founders is the first Raft configuration. It is here only while this
	// node founds the cluster, so that it can finish after a crash.
	Founders []raft.Server `json:"founders,omitempty"`
	// Removed means that the cluster has removed this node, which can never start from here again.
	Removed bool `json:"removed,omitempty"`
}

type identityFile struct {
	Format int `json:"format"`
	Identity
}

// NewID returns a random id for a node or a cluster.
func NewID() string {
	id := make([]byte, IDLength/2)
	rand.Read(id)
	return hex.EncodeToString(id)
}

func validID(id string) bool {
	_, err := hex.DecodeString(id)
	return err == nil && len(id) == IDLength
}

// readIdentity returns an error that is os.ErrNotExist if there is no file.
func (d *Dir) readIdentity() (Identity, error) {
	data, err := os.ReadFile(d.file(identityName))
	if err != nil {
		return Identity{}, err
	}
	var stored identityFile
	err = json.Unmarshal(data, &stored)
	switch {
	case stored.Format > format:
		return Identity{}, fmt.Errorf("%s has format %d and this Gale reads format %d: run the newer Gale that wrote it",
			d.file(identityName), stored.Format, format)
	case err != nil:
		return Identity{}, d.damaged(identityName, err)
	case stored.Format != format || !validID(stored.Node) || (stored.Cluster != "" && !validID(stored.Cluster)):
		return Identity{}, d.damaged(identityName, errors.New("it holds no valid identity"))
	}
	return stored.Identity, nil
}

// Save replaces the stored identity, atomically and durably.
func (d *Dir) Save(identity Identity) error {
	data, _ := json.Marshal(identityFile{Format: format, Identity: identity}) // strings and numbers always encode
	if err := durable.WriteFile(d.file(identityName), append(data, '\n')); err != nil {
		return d.unusable(identityName, err)
	}
	return nil
}

// Retire records that the cluster has removed this node. It returns an error that is ErrRemoved.
func (d *Dir) Retire(cluster string) error {
	return errors.Join(d.removed(), d.Save(Identity{Node: d.Identity.Node, Cluster: cluster, Removed: true}))
}

func (d *Dir) removed() error {
	return fmt.Errorf("%w: to join again as a new member, empty its data directory %s and start it with --join", ErrRemoved, d.path)
}
