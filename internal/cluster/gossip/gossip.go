// Package gossip finds the nodes of a cluster and notices when one goes
// silent. It wraps memberlist, and adds what that leaves out: a view that is
// safe to read, a fence between clusters, and rejoining after a partition.
package gossip

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/galestream/gale/internal/cluster/gossip/liblog"
	"github.com/galestream/gale/internal/network"
)

// A silent node is declared dead about 3.5 s later: the wait for its turn to
// be probed, one failed probe, and suspicionProbes intervals in which it may
// still answer. A node starved of CPU has that long to object.
const (
	probeInterval   = 500 * time.Millisecond
	suspicionProbes = 5

	// Probes carry updates too. A faster tick would be the main cost of an idle node.
	spreadInterval = 500 * time.Millisecond
	syncInterval   = 5 * time.Second
	streamTimeout  = 2 * time.Second

	// announceTimeout bounds the wait for an update about this node to be sent.
	announceTimeout = spreadInterval + 50*time.Millisecond
)

// Config describes one node's place in gossip.
type Config struct {
	// Self is what the others learn. Its API address must be IP:PORT, and
	// fixes the gossip port. Start sets Boot and Alive.
	Self Member
	Bind netip.Addr
	Key  []byte
	// Contacts returns the API addresses, by IP or host name, of the nodes
	// that should be present. Those that are not are dialled again and again.
	Contacts func() []string
	// Changed is called after each change of Members. It must not block or
	// call back into the Pool.
	Changed func()
	Network *network.Layer
	Log     *slog.Logger
}

// Pool is one node's view of the live and the lately dead.
type Pool struct {
	config     Config
	memberView *memberView
	list       *memberlist.Memberlist
	stop       context.CancelFunc
	tasks      sync.WaitGroup
}

// Start binds the gossip port and looks for the contacts in the background.
func Start(config Config) (*Pool, error) {
	advertise, err := netip.ParseAddrPort(network.GossipAddr(config.Self.API))
	if err != nil {
		return nil, fmt.Errorf("no gossip address follows from the API address %q: %w", config.Self.API, err)
	}
	config.Self.Boot, config.Self.Alive = time.Now().UnixNano(), true
	if len(config.Self.encode())+maxClusterID > memberlist.MetaMaxSize {
		return nil, errors.New("the node's name is too long for gossip")
	}
	transport, err := listen(config.Network, netip.AddrPortFrom(config.Bind, advertise.Port()), advertise)
	if err != nil {
		return nil, fmt.Errorf("open the gossip port: %w", err)
	}
	p := &Pool{config: config, memberView: newMemberView(config.Self, config.Changed)}
	p.list, err = memberlist.Create(p.listConfig(transport))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start gossip: %w", err), transport.Shutdown())
	}
	ctx, stop := context.WithCancel(context.Background())
	p.stop = stop
	p.tasks.Go(func() { p.rejoin(ctx) })
	p.tasks.Go(func() { p.announce(ctx) })
	return p, nil
}

func (p *Pool) listConfig(transport *transport) *memberlist.Config {
	c := memberlist.DefaultLANConfig()
	c.Name = p.config.Self.ID
	c.Transport = transport
	c.SecretKey = p.config.Key
	c.Delegate, c.Events, c.Alive, c.Merge = p.memberView, p.memberView, p.memberView, p.memberView
	c.Logger = log.New(liblog.Writer(p.config.Log), "", 0)

	c.ProbeInterval, c.ProbeTimeout = probeInterval, probeInterval/2
	c.SuspicionMult = suspicionProbes
	c.SuspicionMaxTimeoutMult = 1 // Declaring a node dead does not wait for confirmations from nodes that may be cut off too.
	c.AwarenessMaxMultiplier = 3
	c.GossipInterval = spreadInterval
	c.PushPullInterval = syncInterval
	c.TCPTimeout = streamTimeout
	c.DeadNodeReclaimTime = time.Nanosecond // A dead node may return at a new address at once.
	c.EnableCompression = false             // It costs a 64 KiB table for each tiny packet.
	return c
}

// Members returns this node and every other that it knows of, sorted by id.
func (p *Pool) Members() []Member { return p.memberView.members() }

// SetCluster records the cluster that this node has entered. From then on the
// members of any other are refused. The id, of at most 64 letters and digits,
// never changes once it is set.
func (p *Pool) SetCluster(id string) { p.memberView.setCluster(id) }

// announce publishes this node's cluster id once it has one. Memberlist drops
// an update that races with a refutation, so it repeats until one has taken.
func (p *Pool) announce(ctx context.Context) {
	select {
	case <-p.memberView.entered:
	case <-ctx.Done():
	}
	for ctx.Err() == nil && !p.memberView.announced() {
		if err := p.list.UpdateNode(announceTimeout); err != nil {
			p.config.Log.Debug("the cluster id is still spreading", "error", err)
		}
	}
}

// Close tells the others that this node is leaving, and frees the port. Call
// it once.
func (p *Pool) Close() error {
	p.stop()
	if err := p.list.Leave(announceTimeout); err != nil {
		p.config.Log.Debug("some nodes may not have heard that this one left", "error", err)
	}
	err := p.list.Shutdown()
	p.tasks.Wait()
	return err
}
