package consensus

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/consensus/peerport"
	"github.com/galestream/gale/internal/cluster/consensus/voters"
)

const (
	rpcTimeout = 5 * time.Second
	// pooledStreams is one for heartbeats and one for entries.
	pooledStreams = 2
	appendRetry   = 100 * time.Millisecond
	// silenceLimit is how long a follower may say nothing and count as healthy.
	silenceLimit = 2 * electionTimeout
)

// transport is Raft's network transport with three additions: it dials a node
// where gossip last saw it, it keeps Raft from backing off, and it notes how
// each follower is doing. Embedding the concrete type keeps pre-vote on.
type transport struct {
	*raft.NetworkTransport
	ctx    context.Context
	log    hclog.Logger
	member func(id string) Member
	raft   atomic.Pointer[raft.Raft]

	// While replies is locked, the results of appends are held back from Raft. See changeAddress.
	replies sync.RWMutex

	mu        sync.Mutex
	term      uint64
	followers map[raft.ServerID]progress // In that term.
}

type progress struct {
	answered time.Time // Zero after a failed call.
	caughtUp bool
}

func newTransport(ctx context.Context, stream raft.StreamLayer, member func(string) Member, log hclog.Logger) *transport {
	return &transport{
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream:                  stream,
			Logger:                  log,
			MaxPool:                 pooledStreams,
			MaxRPCsInFlight:         1, // A pipeline would bypass AppendEntries below.
			Timeout:                 rpcTimeout,
			MsgpackUseNewTimeFormat: true,
		}),
		ctx:       ctx,
		log:       log,
		member:    member,
		followers: map[raft.ServerID]progress{},
	}
}

// route prefers gossip's address to the configuration's. Only a leader can
// change the configuration, and electing one may need the new addresses.
func (t *transport) route(id raft.ServerID, recorded raft.ServerAddress) raft.ServerAddress {
	if m := t.member(string(id)); m.Alive {
		return peerport.StreamAddress(id, m.Peer)
	}
	_, peer := splitAddress(recorded)
	return peerport.StreamAddress(id, peer)
}

// AppendEntries retries a failed call for as long as this node leads that term. Raft would double its pause after each
// failure, up to ten seconds, and a node that came back would stay stale for that long.
func (t *transport) AppendEntries(id raft.ServerID, recorded raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	if !isHeartbeat(req) {
		defer func() {
			t.replies.RLock()
			defer t.replies.RUnlock()
		}()
	}
	for {
		err := t.NetworkTransport.AppendEntries(id, t.route(id, recorded), req, resp)
		t.note(id, req, resp, err)
		if err == nil || t.ctx.Err() != nil {
			return err
		}
		t.log.Error("a follower does not answer", "node", recorded, "error", err)
		if !t.awaitRetry(id, req) {
			return err
		}
	}
}

func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0 && req.LeaderCommitIndex == 0
}

// awaitRetry reports whether to send req again. Only heartbeats look for a lost
// follower; entries wait until one has found it.
func (t *transport) awaitRetry(id raft.ServerID, req *raft.AppendEntriesRequest) bool {
	for backoff.Sleep(t.ctx, appendRetry) {
		r := t.raft.Load()
		if r == nil || r.State() != raft.Leader || r.CurrentTerm() != req.Term ||
			!slices.ContainsFunc(servers(r), func(s voters.Server) bool { return s.ID == string(id) }) {
			return false
		}
		if isHeartbeat(req) || !t.progress(id).answered.IsZero() {
			return true
		}
	}
	return false
}

func (t *transport) note(id raft.ServerID, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if req.Term < t.term {
		return
	}
	if req.Term > t.term {
		t.term = req.Term
		clear(t.followers)
	}
	if err != nil {
		delete(t.followers, id)
		return
	}
	p := t.followers[id]
	p.answered = time.Now()
	if !isHeartbeat(req) {
		p.caughtUp = resp.Success && req.PrevLogEntry+uint64(len(req.Entries)) >= req.LeaderCommitIndex
	}
	t.followers[id] = p
}

func (t *transport) progress(id raft.ServerID) progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.followers[id]
}

// healthy reports whether a follower answers and has what is committed.
func (t *transport) healthy(id string) bool {
	p := t.progress(raft.ServerID(id))
	return p.caughtUp && time.Since(p.answered) < silenceLimit
}

func (t *transport) RequestVote(id raft.ServerID, recorded raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return retryOnStaleStream(func() error { return t.NetworkTransport.RequestVote(id, t.route(id, recorded), req, resp) })
}

func (t *transport) RequestPreVote(id raft.ServerID, recorded raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return retryOnStaleStream(func() error { return t.NetworkTransport.RequestPreVote(id, t.route(id, recorded), req, resp) })
}

// retryOnStaleStream repeats a call until it has had a fresh stream. A pooled
// one may date from before the peer's restart, and would cost an election.
// A call that timed out is not repeated: its election is over, and on a starved
// machine the handshakes of the next ones would pile up behind it.
func retryOnStaleStream(call func() error) (err error) {
	for range pooledStreams + 1 {
		err = call()
		if netErr, ok := errors.AsType[net.Error](err); err == nil || ok && netErr.Timeout() {
			break
		}
	}
	return err
}

func (t *transport) InstallSnapshot(id raft.ServerID, recorded raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	return t.NetworkTransport.InstallSnapshot(id, t.route(id, recorded), req, resp, data)
}

func (t *transport) TimeoutNow(id raft.ServerID, recorded raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return t.NetworkTransport.TimeoutNow(id, t.route(id, recorded), req, resp)
}
