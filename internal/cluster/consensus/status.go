package consensus

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/galestream/gale/internal/cluster/consensus/founding"
	"github.com/galestream/gale/internal/cluster/consensus/voters"
	"github.com/galestream/gale/internal/network"
)

const (
	statusPath = "/consensus/status"

	askTimeout   = time.Second
	parallelAsks = 64
)

// status is a node's own word on where it stands. Unlike gossip, it is never
// stale and never comes from a node that has died.
type status struct {
	founding.Node
	// Established means that it holds its name in a cluster that has a leader.
	Established bool `json:"established"`
	// Pledged answers a request that named a founder.
	Pledged bool `json:"pledged"`
	// AskerGone says that its cluster has removed the node that asked.
	AskerGone bool `json:"asker_gone,omitempty"`
}

// status pledges this node to founder, if that is not "", and describes it.
func (g *Group) status(founder string) status {
	pledged := founder != "" && g.identity.grant(founder)
	_, led := g.Leader()
	named := func(s voters.Seat) bool { return s.ID == g.self.ID && s.Name == g.self.Name }
	return status{
		Node:        founding.Node{ID: g.self.ID, Name: g.self.Name, API: g.self.API, Expect: g.config.Expect, Cluster: g.identity.Cluster()},
		Established: led && slices.ContainsFunc(seats(g.raft), named),
		Pledged:     pledged,
	}
}

func (g *Group) serveStatus(w http.ResponseWriter, r *http.Request) {
	s := g.status(r.URL.Query().Get("founder"))
	s.AskerGone = g.config.FSM.Gone(r.URL.Query().Get("asker"))
	_ = json.NewEncoder(w).Encode(s) // A lost reply counts as silence.
}

// reply is a status, or why there is none.
type reply struct {
	status
	err error
}

func (r reply) wrongSecret() bool {
	var untrusted *tls.CertificateVerificationError
	return errors.As(r.err, &untrusted)
}

// ask gets the status of the node at each API address, all at once.
func (g *Group) ask(apis []string, founder string) []reply {
	ctx, cancel := context.WithTimeout(g.ctx, askTimeout)
	defer cancel()
	replies := make([]reply, len(apis))
	var asks errgroup.Group
	asks.SetLimit(parallelAsks)
	for i, api := range apis {
		asks.Go(func() error {
			replies[i].status, replies[i].err = g.askOne(ctx, api, founder)
			return nil
		})
	}
	_ = asks.Wait() // Each failure is in its reply.
	return replies
}

func (g *Group) askOne(ctx context.Context, api, founder string) (status, error) {
	if api == g.self.API {
		return g.status(founder), nil
	}
	body, err := g.Call(ctx, network.PeerAddr(api), statusPath+"?asker="+g.self.ID+"&founder="+founder, nil)
	if err != nil {
		return status{}, err
	}
	var s status
	if err := json.Unmarshal(body, &s); err != nil {
		return status{}, err
	}
	return s, nil
}
