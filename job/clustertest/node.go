package clustertest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"

	"github.com/galestream/gale/api"
	"github.com/galestream/gale/cluster"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/network"
)

const loopback = "127.0.0.1"

// node is a cluster node with its API and its ports.
type node struct {
	name    string
	port    int
	release func()

	// These are set by start.
	running *cluster.Node
	stopAPI context.CancelFunc
	served  chan error
}

func reserveNode(name string) (*node, error) {
	port, release, err := network.ReserveBlock()
	if err != nil {
		return nil, err
	}
	return &node{name: name, port: port, release: release}, nil
}

func (n *node) addr() string { return net.JoinHostPort(loopback, strconv.Itoa(n.port)) }

func (n *node) start(c *Cluster, config Config, founders []string) error {
	keys, err := auth.NewKeys(c.Secret)
	if err != nil {
		return err
	}
	n.running, err = cluster.Start(cluster.Config{Launcher: c.workers, Config: consensus.Config{
		Name: n.name, DataDir: filepath.Join(c.dir, n.name), Bind: loopback, Port: n.port, Join: founders, Expect: len(founders),
		Slots: config.Slots, Keys: keys, Network: new(network.Layer), Log: config.Log.With("on", n.name),
	}})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	n.stopAPI, n.served = cancel, make(chan error, 1)
	go func() {
		n.served <- api.Run(ctx, n.running, api.Config{Catalog: c.jobs.catalog, Describe: c.jobs.describe})
	}()
	return nil
}

func (n *node) stop() error {
	if n.running == nil {
		return nil
	}
	n.stopAPI()
	if err := errors.Join(<-n.served, n.running.Close()); err != nil {
		return fmt.Errorf("%s: %w", n.name, err)
	}
	return nil
}
