package auth

import (
	"crypto/subtle"
	"encoding/hex"
)

// TopologyKey is all that a worker knows of the cluster secret. It authenticates the links of one topology, and its
// workers' calls to nodes, and nothing else.
type TopologyKey []byte

// TopologyKey returns the key for the workers of one topology.
func (k *Keys) TopologyKey(topologyID string) TopologyKey {
	return derive(k.root, "topology "+topologyID)
}

// Bearer returns the token that a worker sends to a node. It does not reveal the key.
func (key TopologyKey) Bearer() string {
	return hex.EncodeToString(derive(key, "bearer"))
}

// VerifyWorker reports whether bearer comes from the key of this topology.
func (k *Keys) VerifyWorker(topologyID, bearer string) bool {
	return subtle.ConstantTimeCompare([]byte(k.TopologyKey(topologyID).Bearer()), []byte(bearer)) == 1
}
