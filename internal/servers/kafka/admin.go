package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type connector func(...kgo.Opt) (*kgo.Client, error)

// await polls until done. Each try has a new client and little time, since the broker that it asks may be frozen.
func await(ctx context.Context, what string, connect connector, done func(context.Context, *kadm.Client) bool) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for patience := 500 * time.Millisecond; ; patience += 20 * time.Millisecond {
		client, err := connect()
		if err != nil {
			return err
		}
		try, cancel := context.WithTimeout(ctx, patience)
		ok := done(try, kadm.NewClient(client))
		cancel()
		client.Close()
		if ok {
			return nil
		}
		if !backoff.Sleep(ctx, 50*time.Millisecond) {
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		}
	}
}

// CreateTopic creates a topic on this broker alone, and waits until it has a leader. settings alternate between names and values.
func (b *Broker) CreateTopic(ctx context.Context, topic string, partitions int32, settings ...string) error {
	return createTopic(ctx, b.Client, topic, slices.Repeat([][]int32{{b.ID}}, int(partitions)), settings)
}

func createTopic(ctx context.Context, connect connector, topic string, replicas [][]int32, settings []string) error {
	client, err := connect()
	if err != nil {
		return err
	}
	defer client.Close()
	create := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: -1, ReplicationFactor: -1}
	for p, brokers := range replicas {
		create.ReplicaAssignment = append(create.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(p), Replicas: brokers})
	}
	for i := 0; i < len(settings); i += 2 {
		create.Configs = append(create.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: settings[i], Value: &settings[i+1]})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, create)
	response, err := request.RequestWith(ctx, client)
	if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if err != nil {
		return err
	}
	return await(ctx, "the leaders of "+topic, connect, func(ctx context.Context, admin *kadm.Client) bool {
		ends, err := admin.ListEndOffsets(ctx, topic)
		return err == nil && ends.Error() == nil && len(ends[topic]) == len(replicas)
	})
}

// AddUser adds a user of the SASL listener, who has Password by SCRAM-SHA-256, and may do only what ACLs allow.
func (b *Broker) AddUser(ctx context.Context, user string) error {
	client, err := b.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	added, err := kadm.NewClient(client).AlterUserSCRAMs(ctx, nil,
		[]kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: Password}})
	if err == nil {
		err = added.Error()
	}
	if err != nil {
		return err
	}
	return await(ctx, "user "+user, b.Client, func(ctx context.Context, admin *kadm.Client) bool {
		users, err := admin.DescribeUserSCRAMs(ctx, user)
		return err == nil && len(users[user].CredInfos) > 0
	})
}
