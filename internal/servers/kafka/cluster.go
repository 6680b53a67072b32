package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Cluster is three brokers, and a controller of its own, so that any of them may be stopped or frozen.
// A broker that is silent for 2.5 s loses its partitions, and does not get them back by itself.
type Cluster struct {
	// Brokers are indexed by their ids.
	Brokers    []*Broker
	controller *Broker
}

const clusterSize = 3

// StartCluster returns a new cluster once it is ready. It dies with this process, if it is not closed before.
func StartCluster() (*Cluster, error) {
	controller, err := newBroker(clusterSize)
	if err != nil {
		return nil, err
	}
	controller.Ready = func(context.Context) error { return nil } // The brokers wait for it.
	c := &Cluster{controller: controller}
	if err := c.start(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start() error {
	for id := range int32(clusterSize) {
		b, err := newBroker(id)
		if err != nil {
			return err
		}
		c.Brokers = append(c.Brokers, b)
		if err := errors.Join(b.configure("broker", c.controller, clusterSize), b.label()); err != nil {
			return err
		}
	}
	if err := errors.Join(c.controller.configure("controller", c.controller, clusterSize), c.controller.format()); err != nil {
		return err
	}
	if err := c.controller.Start(); err != nil {
		return err
	}
	return c.Heal()
}

// Heal thaws and starts the brokers that need it, and waits until all have joined the cluster.
func (c *Cluster) Heal() error {
	errs := make([]error, len(c.Brokers))
	var starting sync.WaitGroup
	for i, b := range c.Brokers {
		b.Thaw()
		starting.Go(func() { errs[i] = b.Start() })
	}
	starting.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return await(context.Background(), "all brokers to join", c.Client, func(ctx context.Context, admin *kadm.Client) bool {
		cluster, err := admin.BrokerMetadata(ctx)
		return err == nil && len(cluster.Brokers) == clusterSize
	})
}

// Close ends all servers, and removes their files.
func (c *Cluster) Close() {
	for _, b := range c.Brokers {
		b.Close()
	}
	c.controller.Close()
}

// Addrs returns the addresses of the brokers' plain listeners.
func (c *Cluster) Addrs() (addrs []string) {
	for _, b := range c.Brokers {
		addrs = append(addrs, b.Addr)
	}
	return addrs
}

// Client is like a broker's, but knows of all three.
func (c *Cluster) Client(options ...kgo.Opt) (*kgo.Client, error) {
	return c.Brokers[0].Client(append([]kgo.Opt{kgo.SeedBrokers(c.Addrs()...)}, options...)...)
}

// CreateTopic is like a broker's. replicas has the ids of each partition's brokers, leader first.
func (c *Cluster) CreateTopic(ctx context.Context, topic string, replicas [][]int32, settings ...string) error {
	return createTopic(ctx, c.Client, topic, replicas, settings)
}

// AwaitPartition waits until a partition's state, such as its Leader (-1 for none) or its ISR, satisfies done.
func (c *Cluster) AwaitPartition(ctx context.Context, topic string, partition int32, done func(kadm.PartitionDetail) bool) error {
	return await(ctx, fmt.Sprintf("partition %d of %s", partition, topic), c.Client, func(ctx context.Context, admin *kadm.Client) bool {
		cluster, err := admin.Metadata(ctx, topic)
		state, found := cluster.Topics[topic].Partitions[partition]
		return err == nil && found && done(state)
	})
}
