package consensus

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/galestream/gale/internal/cluster/consensus/founding"
	"github.com/galestream/gale/internal/cluster/consensus/voters"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/network"
)

const (
	statusPath = "/consensus/status"

	askTimeout   = time.Second
	parallelAsks = 64
)

// status is what a node answers when it is asked directly. Unlike gossip, it is never stale and never comes from a node that
// has died.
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
	named := func(s voters.Server) bool { return s.ID == g.self.ID && s.Name == g.self.Name }
	return status{
		Node:        founding.Node{ID: g.self.ID, Name: g.self.Name, API: g.self.API, Expect: g.config.Expect, Cluster: g.identity.Cluster()},
		Established: led && slices.ContainsFunc(servers(g.raft), named),
		Pledged:     pledged,
	}
}

func (g *Group) serveStatus(r *http.Request, _ struct{}) status {
	s := g.status(r.URL.Query().Get("founder"))
	s.AskerGone = g.config.FSM.Gone(r.URL.Query().Get("asker"))
	return s
}

// reply is a status, or why there is none.
type reply struct {
	status
	err error
}

func (r reply) wrongSecret() bool { return errors.As(r.err, new(*tls.CertificateVerificationError)) }

// ask gets the status of the node at each API address, all at once.
func (g *Group) ask(apis []string, founder string) []reply {
	ctx, cancel := context.WithTimeout(g.ctx, askTimeout)
	defer cancel()
	return wait.All(parallelAsks, apis, func(api string) reply {
		if api == g.self.API {
			return reply{status: g.status(founder)}
		}
		s, err := CallJSON[status](ctx, g, network.PeerAddr(api), statusPath+"?asker="+g.self.ID+"&founder="+founder, nil)
		return reply{s, err}
	})
}
