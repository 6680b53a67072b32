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
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/gossip/liblog"
	"github.com/galestream/gale/internal/cluster/wait"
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

const (
	firstRejoinPause = 50 * time.Millisecond
	// RejoinInterval is how often a missing contact is dialled.
	RejoinInterval = time.Second

	parallelJoins = 16
)

// rejoin dials the contacts that are missing. Memberlist never speaks to a
// node that it has declared dead, so without this a healed partition would
// stay split.
func (p *Pool) rejoin(ctx context.Context) {
	for pause := firstRejoinPause; ; pause = min(2*pause, RejoinInterval) {
		present := map[string]bool{}
		for _, m := range p.Members() {
			present[m.API] = present[m.API] || m.Alive
		}
		contacts := slices.Compact(slices.Sorted(slices.Values(p.config.Contacts())))
		absent := slices.DeleteFunc(contacts, func(contact string) bool { return present[contact] })
		errs := wait.All(parallelJoins, absent, func(contact string) error { return p.join(ctx, contact, present) })
		if err := errors.Join(errs...); err != nil {
			p.config.Log.Debug("a node is out of reach", "error", err)
		}
		if !backoff.Sleep(ctx, pause) {
			return
		}
	}
}

// join swaps member lists with each absent node that contact names. It
// resolves the name itself, because memberlist's lookup cannot be cancelled.
func (p *Pool) join(ctx context.Context, contact string, present map[string]bool) error {
	host, port, err := net.SplitHostPort(contact)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, streamTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return err
	}
	var absent []string
	for _, ip := range ips {
		if api := net.JoinHostPort(ip.Unmap().String(), port); !present[api] {
			absent = append(absent, network.GossipAddr(api))
		}
	}
	_, err = p.list.Join(absent)
	return err
}
