package peerport

import (
	"net/http"

	"github.com/galestream/gale/internal/auth"
)

const clusterHeader = "Gale-Cluster"

// HandleAnyone adds a route that needs no client certificate.
func (p *Port) HandleAnyone(pattern string, handler http.Handler) {
	p.routes.Handle(pattern, handler)
}

// HandleNodes adds a route for any node that holds the secret, in a cluster or not.
func (p *Port) HandleNodes(pattern string, handler http.Handler) {
	p.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if !auth.IsNode(r.TLS) {
			http.Error(w, "this route is for nodes only", http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// HandleMembers adds a route for the nodes of this node's cluster.
func (p *Port) HandleMembers(pattern string, handler http.Handler) {
	p.HandleNodes(pattern, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if cluster := p.config.Membership.Cluster(); cluster == "" || r.Header.Get(clusterHeader) != cluster {
			http.Error(w, "the two nodes are not in the same cluster", http.StatusMisdirectedRequest)
			return
		}
		handler.ServeHTTP(w, r)
	}))
}

// Client returns the client for other nodes' peer ports. It has no overall
// timeout.
func (p *Port) Client() *http.Client { return p.client }

// clusterStamp names this node's cluster in each request.
type clusterStamp struct {
	next       http.RoundTripper
	membership Membership
}

func (s clusterStamp) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set(clusterHeader, s.membership.Cluster())
	return s.next.RoundTrip(r)
}
