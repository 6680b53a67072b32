package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A broker that is frozen, or whose machine is gone, closes no connection. These keep a task from waiting for one.
const (
	// metadataEvery is how soon a client learns that such a broker has left the cluster, and gives up its requests.
	metadataEvery = 5 * time.Second
	// A new client asks up to seedsToAsk of the brokers in the settings, the next if there is no answer in seedPatience.
	seedsToAsk   = 3
	seedPatience = 500 * time.Millisecond
	// stopGrace is how long a client works after its task is told to stop, for a last commit. An executor closes its
	// tasks one by one, and Gale ends the worker if they take 3 s in all.
	stopGrace = 2 * time.Second
)

// client returns a new client, which the caller closes.
func (c *cluster) client(options ...kgo.Opt) (*kgo.Client, error) {
	ctx, cancel := context.WithCancel(context.Background())
	detach := context.AfterFunc(c.running, func() { time.AfterFunc(stopGrace, cancel) })
	release := onClose(func() {
		detach()
		cancel()
	})
	client, err := kgo.NewClient(slices.Concat(c.options, []kgo.Opt{kgo.WithContext(ctx), kgo.WithHooks(release), kgo.MetadataMaxAge(metadataEvery)}, options)...)
	if err != nil {
		release()
		return nil, err
	}
	if seeds := len(client.SeedBrokers()); seeds > 1 {
		c.discover(client, min(seeds, seedsToAsk))
	}
	return client, nil
}

type onClose func()

// OnClientClosed implements kgo.HookClientClosed.
func (f onClose) OnClientClosed(*kgo.Client) { f() }

// discover has a client learn which brokers are alive, after which it asks only those. By itself it would pick one
// seed, and wait for all of requestTimeout if that one is silent. Each request here goes to another seed.
func (c *cluster) discover(client *kgo.Client, tries int) {
	answered := make(chan struct{}, tries)
	for range tries {
		go func() {
			ctx, cancel := context.WithTimeout(c.running, requestTimeout)
			defer cancel()
			request := kmsg.NewPtrMetadataRequest()
			request.Topics = []kmsg.MetadataRequestTopic{} // nil would be all topics
			_, _ = request.RequestWith(ctx, client)        // the caller's own request reports an outage
			answered <- struct{}{}
		}()
		select {
		case <-answered:
			return
		case <-c.running.Done():
			return
		case <-time.After(seedPatience):
		}
	}
}
