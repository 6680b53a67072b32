// Package loopback runs a cluster of real node processes on 127.0.0.1, for the commands, benchmarks and
// tests that need one. If the process that started it dies, the nodes stop their workers and exit.
//
// It is Gale's own: users' tests have job/clustertest.
package loopback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cluster"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/network"
)

// PortStep is the distance between the API ports of consecutive nodes.
const PortStep = 10

// Config describes a cluster.
type Config struct {
	// Binary is the gale command: this program by default.
	Binary string
	Nodes  int
	// Dir holds each node's data directory and log.
	Dir string
	// Port is the first node's API port. With 0, free ports are found.
	Port int
	// Secret is the cluster's: a random one by default.
	Secret string
	// Args are added to each node's command line, and Env to its environment.
	Args, Env []string
	// Host is another address of this machine to use, so that the nodes speak TLS as they would between machines.
	Host string
	// Breakable lets Partition and Cut work, at some cost in speed.
	Breakable bool
}

// Cluster is a set of node processes.
type Cluster struct {
	Nodes []*Node
	// Token is an admin's, and Client signs its calls with it.
	Token  string
	Client *client.Client

	config   Config
	ca       []byte
	releases []func()
}

// Start starts the nodes, and does not wait for them to meet.
func Start(config Config) (*Cluster, error) {
	c, err := New(config)
	if err != nil {
		return nil, err
	}
	for _, n := range c.Nodes {
		if err := n.Start(); err != nil {
			c.Stop()
			return nil, err
		}
	}
	return c, nil
}

// New configures a cluster and starts none of its nodes.
func New(config Config) (c *Cluster, err error) {
	if config.Binary == "" {
		config.Binary, err = os.Executable()
		if err != nil {
			return nil, err
		}
	}
	config.Dir, err = filepath.Abs(config.Dir)
	if err != nil {
		return nil, err
	}
	config.Secret = cmp.Or(config.Secret, auth.NewSecret())
	config.Host = cmp.Or(config.Host, "127.0.0.1")
	keys, err := auth.NewKeys(config.Secret)
	if err != nil {
		return nil, err
	}
	c = &Cluster{config: config, ca: keys.CAPEM()}
	c.Token, err = keys.Token(auth.Identity{User: "admin", Role: auth.RoleAdmin})
	if err != nil {
		return nil, err
	}
	var addrs []string
	for range config.Nodes {
		n, err := c.Add()
		if err != nil {
			c.Stop()
			return nil, err
		}
		addrs = append(addrs, n.Addr())
	}
	// A node with no others to join founds its cluster without waiting.
	if len(addrs) > 1 {
		for _, n := range c.Nodes {
			n.Join, n.Expect = addrs, len(addrs)
		}
	}
	c.Client, err = client.New(client.Config{URLs: c.URLs(), Token: c.Token, CA: c.ca})
	if err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// Add configures one more node, which will join the others once it is started.
func (c *Cluster) Add() (_ *Node, err error) {
	n := &Node{Name: "node-" + strconv.Itoa(len(c.Nodes)+1), Port: c.config.Port + PortStep*len(c.Nodes), config: &c.config}
	n.Dir = filepath.Join(c.config.Dir, n.Name)
	if c.config.Port == 0 {
		n.Port, err = c.reservePorts()
	}
	if err == nil && c.config.Breakable {
		n.firstWorkerPort, err = c.reservePorts()
	}
	if err != nil {
		return nil, err
	}
	n.Client, err = client.New(client.Config{URLs: []string{network.APIURL(n.Addr())}, Token: c.Token, CA: c.ca})
	if err != nil {
		return nil, err
	}
	for _, other := range c.Nodes {
		n.Join = append(n.Join, other.Addr())
	}
	c.Nodes = append(c.Nodes, n)
	return n, nil
}

// reservePorts returns the first of a block of free ports, which the cluster keeps until it stops.
func (c *Cluster) reservePorts() (int, error) {
	port, release, err := network.ReserveBlock()
	if err == nil {
		c.releases = append(c.releases, release)
	}
	return port, err
}

// URLs lists the nodes' APIs.
func (c *Cluster) URLs() []string {
	var urls []string
	for _, n := range c.Nodes {
		urls = append(urls, network.APIURL(n.Addr()))
	}
	return urls
}

// Named returns the node with a name, or nil.
func (c *Cluster) Named(name string) *Node {
	for _, n := range c.Nodes {
		if n.Name == name {
			return n
		}
	}
	return nil
}

// AwaitReady returns once every node answers, and knows of a leader and of all the others. It fails at
// once if a node exits.
func (c *Cluster) AwaitReady(ctx context.Context) (view types.Cluster, err error) {
	for _, n := range c.Nodes {
		view, err = c.awaitNode(ctx, n)
		if err != nil {
			break
		}
	}
	return view, err
}

func (c *Cluster) awaitNode(ctx context.Context, n *Node) (types.Cluster, error) {
	for waiting := ""; ; {
		view, err := n.Client.Cluster(ctx)
		if err == nil && c.ready(view) {
			return view, nil
		} else if err == nil {
			waiting = cmp.Or(view.Waiting, "some nodes have not joined")
		}
		for _, other := range c.Nodes {
			if !other.Running() {
				return view, fmt.Errorf("%s has stopped: %s", other.Name, other.LastLogLine())
			}
		}
		if !backoff.Sleep(ctx, 15*time.Millisecond) {
			return view, errors.Join(fmt.Errorf("%s is not ready: %s", n.Name, cmp.Or(waiting, "it does not answer")), context.Cause(ctx))
		}
	}
}

func (c *Cluster) ready(view types.Cluster) bool {
	alive, voters := 0, 0
	for _, n := range view.Nodes {
		if own := c.Named(n.Name); n.Alive && n.Capacity.CPU > 0 && own != nil && own.PID() == n.PID {
			alive++
			if n.Voter {
				voters++
			}
		}
	}
	return view.Leader != "" && view.Waiting == "" && alive == len(c.Nodes) && voters >= min(3, alive)
}

// Stop ends every node and every worker, including the workers of dead nodes.
func (c *Cluster) Stop() {
	var wg sync.WaitGroup
	for _, n := range c.Nodes {
		wg.Go(n.stop)
	}
	wg.Wait()
	for _, n := range c.Nodes {
		if n.PID() != 0 {
			wg.Go(func() { cluster.StopOrphans(n.Dir) })
		}
	}
	wg.Wait()
	for _, release := range c.releases {
		release()
	}
	c.releases = nil
	if c.Client != nil {
		c.Client.Close()
	}
}

// Cut is a fault on the links between two nodes.
type Cut struct {
	From, To *Node
	// Daemons cuts the ports of the nodes themselves, and Workers those of their workers.
	Daemons, Workers bool
	Mode             CutMode
}

// CutMode is the way in which links fail.
type CutMode string

// The modes. OneWay silences only what From sends.
const (
	Silent  CutMode = "silent"
	Refused CutMode = "refused"
	OneWay  CutMode = "one-way"
)

// Partition drops all traffic between some nodes, with their workers, and the rest. With no nodes it heals the cluster.
// Clients still reach every node's API.
func (c *Cluster) Partition(side ...*Node) error {
	var cuts []Cut
	for _, from := range side {
		for _, to := range c.Nodes {
			if !slices.Contains(side, to) {
				cuts = append(cuts, Cut{From: from, To: to, Daemons: true, Workers: true, Mode: Silent})
			}
		}
	}
	return c.Cut(cuts...)
}

// Cut replaces the faults on the links, including those of Partition. With no cuts it heals the cluster.
func (c *Cluster) Cut(cuts ...Cut) error {
	if !c.config.Breakable {
		return errors.New("only a Breakable cluster can have its links cut")
	}
	barriers := map[string][]network.Barrier{}
	for _, n := range c.Nodes {
		barriers[n.cutFile()] = nil
	}
	for _, cut := range cuts {
		there, back := network.Silent, network.Silent
		switch cut.Mode {
		case Refused:
			there, back = network.Refused, network.Refused
		case OneWay:
			there, back = network.Unsent, network.Unanswered
		}
		from, to := cut.From.cutFile(), cut.To.cutFile()
		barriers[from] = append(barriers[from], cut.barriers(cut.To, there)...)
		barriers[to] = append(barriers[to], cut.barriers(cut.From, back)...)
	}
	return network.Cut(barriers)
}

func (c Cut) barriers(at *Node, failure network.Failure) (all []network.Barrier) {
	for i := range usablePorts {
		if c.Daemons {
			all = append(all, network.Barrier{Port: at.Port + i, Failure: failure})
		}
		if c.Workers {
			all = append(all, network.Barrier{Port: at.firstWorkerPort + i, Failure: failure})
		}
	}
	return all
}
