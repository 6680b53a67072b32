package nimbus

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/survey"
	"github.com/galestream/gale/internal/cluster/wait"
)

const (
	linksEvery = time.Second
	// redialTimeout is how long a new connection has to show that the network between two workers works. maxRedials bounds
	// how many are tried at once.
	redialTimeout = time.Second
	maxRedials    = 256
	// redialledAfter is how long after the first report of an outage the workers have surely closed the silent link and
	// dialled again.
	redialledAfter = 12 * time.Second
	// leaderCheckTimeout is how long the leader itself tries to reach the workers at a cut. That only helps it to choose
	// which end moves.
	leaderCheckTimeout = 500 * time.Millisecond
	// passesToHeal is how many tests in a row a cut link must pass.
	passesToHeal = 3
)

// watchLinks records the cuts that workers report, until ctx ends.
func (n *nimbus) watchLinks(ctx context.Context) {
	// since has, by topology, the time from which this leader has had reports of outages without a break.
	var since map[string]time.Time
	for backoff.SleepToBeat(ctx, linksEvery) {
		before := since
		since = map[string]time.Time{}
		if !slices.ContainsFunc(n.Machine.State().All(), func(t *fsm.Topology) bool { return len(t.Workers) > 1 }) {
			continue
		}
		ids := n.Surveyor.WithOutages(ctx)
		for _, id := range ids {
			since[id] = cmp.Or(before[id], time.Now())
		}
		wait.Each(maxParallel, ids, func(_ int, id string) { n.findCuts(ctx, id, time.Since(since[id]) >= redialledAfter) })
	}
}

// findCuts records a topology's cuts. A connection stays silent for seconds after its network is back, while TCP
// waits to retransmit. So until the workers have redialled, an outage is a cut only if a new connection fails too.
func (n *nimbus) findCuts(ctx context.Context, id string, redialled bool) {
	seen := n.Surveyor.Collect(ctx, id)
	state := n.Machine.State()
	t := state.Topologies[id]
	if t == nil || t.Outcome != "" {
		return
	}
	outages := openOutages(state, t, seen.Outages(t))
	if len(outages) > 0 && !redialled {
		outages = n.confirmed(ctx, t, outages)
	}
	unreached := n.unreached(ctx, t, outages)
	// The tests take time, in which one end may have been evicted or moved. The other must not follow it.
	state = n.Machine.State()
	outages = openOutages(state, t, outages)
	if now := state.Topologies[id]; len(outages) > 0 && now != nil && now.Placement == t.Placement {
		n.recordCuts(ctx, fsm.CutChanges{Found: cutsFor(state, t, outages, unreached)})
	}
}

// confirmed returns the outages in which the node of the worker that dials cannot reach the other worker either.
func (n *nimbus) confirmed(ctx context.Context, t *fsm.Topology, outages []survey.Outage) []survey.Outage {
	ctx, cancel := context.WithTimeout(ctx, redialTimeout)
	defer cancel()
	type path struct{ fromNode, toAddr string }
	pathOf := func(o survey.Outage) path { return path{o.Ends[0].Slot.Node, o.Ends[1].Addr} }
	var paths []path
	for _, o := range outages {
		if !slices.Contains(paths, pathOf(o)) {
			paths = append(paths, pathOf(o))
		}
	}
	members := n.members()
	errs := wait.All(maxRedials, paths, func(p path) error { return n.testWorker(ctx, members[p.fromNode].Peer, t.ID, p.toAddr) })
	return slices.DeleteFunc(outages, func(o survey.Outage) bool { return errs[slices.Index(paths, pathOf(o))] == nil })
}

// unreached returns the nodes at the ends of some outages at which the leader cannot reach the daemon or the worker.
func (n *nimbus) unreached(ctx context.Context, t *fsm.Topology, outages []survey.Outage) map[string]bool {
	ctx, cancel := context.WithTimeout(ctx, leaderCheckTimeout)
	defer cancel()
	ends := map[int]fsm.Worker{}
	for _, o := range outages {
		ends[o.Ends[0].ID], ends[o.Ends[1].ID] = o.Ends[0], o.Ends[1]
	}
	workers := slices.Collect(maps.Values(ends))
	errs := wait.All(wait.Unlimited, workers, func(w fsm.Worker) error { return n.handshake(ctx, t.ID, w.Addr) })
	n.mu.Lock()
	defer n.mu.Unlock()
	unreached := map[string]bool{}
	for i, w := range workers {
		if _, missing := n.liveness.missing[w.Slot.Node]; missing || errs[i] != nil {
			unreached[w.Slot.Node] = true
		}
	}
	return unreached
}

// findLeaderCut records a cut between the leader and a node, if the probes have shown one.
func (n *nimbus) findLeaderCut(ctx context.Context, node, peer string) {
	n.mu.Lock()
	why := n.liveness.whyCutOff(node)
	n.mu.Unlock()
	if why == "" {
		return
	}
	self := n.Group.Self()
	if cut, isNew := leaderCut(n.Machine.State(), fsm.CutEnd{Node: self.ID, Addr: self.Peer}, fsm.CutEnd{Node: node, Addr: peer}, why); isNew {
		n.recordCuts(ctx, fsm.CutChanges{Found: []fsm.Cut{cut}})
	}
}

// recordCuts only logs a failure. Its callers find the same changes again, and so retry.
func (n *nimbus) recordCuts(ctx context.Context, changes fsm.CutChanges) {
	result, err := n.commit(ctx, fsm.Command{Cuts: &changes})
	if err == nil && result.Refusal != "" {
		err = fmt.Errorf("%s: %s", result.Refusal, result.Error)
	}
	if err != nil && ctx.Err() == nil {
		n.Log.Warn("cannot record a cut link, or its healing, yet", "error", err)
	}
}

// watchHealing tests the links that are cut, until ctx ends.
func (n *nimbus) watchHealing(ctx context.Context) {
	type link struct {
		topology   string
		kept, left fsm.CutEnd
	}
	passes := map[link]int{}
	for backoff.SleepToBeat(ctx, linksEvery) {
		state := n.Machine.State()
		cuts := slices.DeleteFunc(slices.Clone(state.Cuts), func(cut fsm.Cut) bool { return !cut.Lasts() })
		works := wait.All(maxParallel, cuts, func(cut fsm.Cut) bool { return n.linkWorks(ctx, state, cut) })
		var changes fsm.CutChanges
		before := passes
		passes = map[link]int{}
		for i, cut := range cuts {
			l := link{cut.Topology, cut.Kept, cut.Left}
			if works[i] {
				passes[l] = before[l] + 1
			}
			if passes[l] >= passesToHeal {
				changes.Healed = append(changes.Healed, cut)
			}
		}
		if len(changes.Healed) > 0 {
			n.recordCuts(ctx, changes)
		}
	}
}

// linkWorks tests a cut link in both directions. If its workers are still there, because they had nowhere to move to, they
// must report no outage too.
func (n *nimbus) linkWorks(ctx context.Context, state *fsm.State, cut fsm.Cut) bool {
	members := n.members()
	kept, left := members[cut.Kept.Node], members[cut.Left.Node]
	if !kept.Alive || !left.Alive {
		return false
	}
	if n.testPath(ctx, kept.Peer, left, cut.Left) != nil || n.testPath(ctx, left.Peer, kept, cut.Kept) != nil {
		return false
	}
	t := state.Topologies[cut.Topology]
	return t == nil || t.Worker(cut.Left.Worker) == nil || len(n.Surveyor.Collect(ctx, t.ID).Outages(t)) == 0
}

const (
	// listenPath has a node listen at an address and ask another to dial it, by dialPath.
	listenPath = "/nimbus/listen"
	dialPath   = "/nimbus/dial"
	// handshakePath has a node make a handshake with a worker.
	handshakePath = "/nimbus/greet"
	// echoSize is large enough to need full-size packets, since some faults drop only those.
	echoSize = 16 << 10
)

// testPath has one node dial the end of a cut on another. A firewall may block only the workers' ports, so the test uses the
// same port, even though its worker has gone.
func (n *nimbus) testPath(ctx context.Context, fromPeer string, to consensus.Member, end fsm.CutEnd) error {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	// A node may have come back at another address.
	addr := to.Peer
	if end.Worker != 0 {
		addr = withPortOf(to.Peer, end.Addr)
	}
	_, err := n.Group.Call(ctx, to.Peer, listenPath+"?"+url.Values{"addr": {addr}, "from": {fromPeer}}.Encode(), nil)
	return err
}

// testWorker has a node make a handshake with a topology's worker at an address.
func (n *nimbus) testWorker(ctx context.Context, fromPeer, topology, addr string) error {
	_, err := n.Group.Call(ctx, fromPeer, handshakePath+"?"+url.Values{"topology": {topology}, "addr": {addr}}.Encode(), nil)
	return err
}

// withPortOf returns the host of one address with the port of another. What is no address gives one that cannot be dialled.
func withPortOf(addr, other string) string {
	host, _, _ := net.SplitHostPort(addr)
	_, port, _ := net.SplitHostPort(other)
	return net.JoinHostPort(host, port)
}

// answerPathTests lets any leader test the paths to and from this node.
func (c Config) answerPathTests() {
	group, layer := c.Group, c.Network
	handle(group, handshakePath, func(ctx context.Context, query url.Values) error {
		return c.handshake(ctx, query.Get("topology"), query.Get("addr"))
	})
	handle(group, listenPath, func(ctx context.Context, query url.Values) error {
		// The address at which this call came in is one that the node has bound, as the advertised one need not be.
		local := ctx.Value(http.LocalAddrContextKey).(net.Addr)
		// If the port is in use, its owner accepts the connection, and there is no echo.
		listener, err := layer.Listen(withPortOf(local.String(), query.Get("addr")))
		if err == nil {
			defer listener.Close()
			go echoOnce(ctx, listener)
		}
		dial := url.Values{"addr": {query.Get("addr")}, "echo": {strconv.FormatBool(err == nil)}}
		_, err = group.Call(ctx, query.Get("from"), dialPath+"?"+dial.Encode(), nil)
		return err
	})
	handle(group, dialPath, func(ctx context.Context, query url.Values) error {
		conn, err := layer.Dial(ctx, query.Get("addr"))
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { conn.Close() })
		if query.Get("echo") != "true" {
			return nil
		}
		data := make([]byte, echoSize)
		if _, err := conn.Write(data); err != nil {
			return err
		}
		_, err = io.ReadFull(conn, data)
		return err
	})
}

// echoOnce returns once ctx has ended and the listener is closed, if not before. A failure is the dialler's to notice.
func echoOnce(ctx context.Context, listener net.Listener) {
	conn, err := listener.Accept()
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	_, _ = io.CopyN(conn, conn, echoSize)
}

// handle serves a probe, whose context ends with it.
func handle(group *consensus.Group, path string, probe func(context.Context, url.Values) error) {
	group.HandleNodes("POST "+path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), probeLimit)
		defer cancel()
		if err := probe(ctx, r.URL.Query()); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	}))
}
