package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/galestream/gale/topology"
)

// acl is a permission that a task needs. Kafka's errors name only the kind of resource, and not the operation.
type acl struct {
	// text names the operations and the resource, in Kafka's words.
	text string
	// denial is how the brokers answer a request that lacks it.
	denial *kerr.Error
	// probe makes such a request, which writes nothing. Any other code in the answer means that the ACL is there.
	probe func(context.Context, *kgo.Client) (code int16, err error)
	// implied says that the ACLs before it usually include it, so it is not named along with them.
	implied bool
}

func (s Spout) acls() []acl {
	needs := []acl{topicACL(s.Topic, "Read", kmsg.ACLOperationRead)}
	if s.Group != "" {
		needs = append(needs, groupACL(s.Group, "group "+s.Group))
	}
	return needs
}

func (b Bolt) acls(task topology.Task) []acl {
	if !task.Spec().Checkpoints() {
		return []acl{topicACL(b.Topic, "Write", kmsg.ACLOperationWrite), idempotenceACL(b.Topic)}
	}
	// The id is another at each submit, so the ACLs have to go by its prefix.
	id := transactionalID(task.Run(), task.Component(), task.Index())
	return []acl{markedTopicACL(b.Topic), transactionACL(id, "transactional ids that start with gale-"), groupACL(id, "groups that start with gale-")}
}

// markedTopicACL includes Read, since a marker is an offset in the topic.
func markedTopicACL(topic string) acl {
	return topicACL(topic, "Write and Read", kmsg.ACLOperationWrite, kmsg.ACLOperationRead)
}

func topicACL(topic, text string, operations ...kmsg.ACLOperation) acl {
	return acl{text: text + " on topic " + topic, denial: kerr.TopicAuthorizationFailed, probe: func(ctx context.Context, client *kgo.Client) (int16, error) {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
		request.IncludeTopicAuthorizedOperations = true
		reply, err := request.RequestWith(ctx, client)
		if err != nil || len(reply.Topics) != 1 {
			return 0, err
		}
		found := reply.Topics[0]
		lacks := func(operation kmsg.ACLOperation) bool { return found.AuthorizedOperations&(1<<operation) == 0 }
		// A broker that describes the topic, yet does not list Describe, lists no operations at all.
		if !lacks(kmsg.ACLOperationDescribe) && slices.ContainsFunc(operations, lacks) {
			return kerr.TopicAuthorizationFailed.Code, nil
		}
		return found.ErrorCode, nil
	}}
}

// groupACL is probed with the heartbeat of a member that does not exist.
func groupACL(group, text string) acl {
	return acl{text: "Read on " + text, denial: kerr.GroupAuthorizationFailed, probe: func(ctx context.Context, client *kgo.Client) (int16, error) {
		request := kmsg.NewPtrHeartbeatRequest()
		request.Group = group
		reply, err := request.RequestWith(ctx, client)
		if err != nil {
			return 0, err
		}
		return reply.ErrorCode, nil
	}}
}

// transactionACL is probed as a producer that does not exist, which fences no other.
func transactionACL(id, text string) acl {
	return acl{text: "Write on " + text, denial: kerr.TransactionalIDAuthorizationFailed, probe: func(ctx context.Context, client *kgo.Client) (int16, error) {
		request := kmsg.NewPtrAddOffsetsToTxnRequest()
		request.TransactionalID, request.Group, request.ProducerID = id, id, -1
		reply, err := request.RequestWith(ctx, client)
		if err != nil {
			return 0, err
		}
		return reply.ErrorCode, nil
	}}
}

// idempotenceACL lets a producer have an id. Since Kafka 2.8, Write on any topic does.
func idempotenceACL(topic string) acl {
	text := "Write on topic " + topic + " (before Kafka 2.8, also IdempotentWrite on the cluster)"
	return acl{text: text, denial: kerr.ClusterAuthorizationFailed, implied: true, probe: func(ctx context.Context, client *kgo.Client) (int16, error) {
		reply, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, client)
		if err != nil {
			return 0, err
		}
		return reply.ErrorCode, nil
	}}
}

// require sets the ACLs that the task's errors name. Unless the task is restarted, it fails the topology with all
// that are missing. A restarted task opens, and does what it still may.
func (c *cluster) require(task topology.Task, needs []acl) error {
	c.needs = needs
	if task.Restarted() {
		return nil
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(task.Context(), requestTimeout)
	defer cancel()
	var missing []string
	for _, need := range needs {
		if need.implied && len(missing) > 0 {
			continue
		}
		var code int16
		err := retryCoordinator(ctx, func() (err error) {
			code, err = need.probe(ctx, client)
			return err
		})
		if code == need.denial.Code || errors.Is(err, need.denial) {
			missing = append(missing, need.text)
		} else if err != nil {
			return c.cannotOpen(task, err)
		}
	}
	if len(missing) > 0 {
		return topology.Fatal(c.wrap(c.denied(missing...)))
	}
	return nil
}

// explainDenial replaces an authorization error with one that names the ACL. It returns any other as it is.
func (c *cluster) explainDenial(err error) error {
	for _, need := range c.needs {
		if errors.Is(err, need.denial) {
			return c.denied(need.text)
		}
	}
	return err
}

// outage names the right topic also for a restored batch, which may be for the topic of before an update.
func (d *destination) outage(err error) error {
	if d.topic != d.settings.topic && errors.Is(err, kerr.TopicAuthorizationFailed) {
		err = d.denied(markedTopicACL(d.topic).text)
	}
	return d.cluster.outage(err)
}

func (c *cluster) denied(missing ...string) error {
	who := "this client"
	if c.settings.sasl != nil {
		who = "user " + c.settings.sasl.User
	}
	return fmt.Errorf("%w; %s needs ACLs that allow %s", errDenied, who, strings.Join(missing, "; "))
}

var errDenied = errors.New("not authorized")
