// Package kafka has a spout that reads a Kafka topic, and a bolt that writes to one. In a topology that takes
// checkpoints both are exactly once.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/tlsconfig"
	"github.com/galestream/gale/topology"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// requestTimeout is how long the brokers may take over one step, retries included, before that counts as an outage.
const requestTimeout = 10 * time.Second

// SASL is how a client signs in to the brokers.
type SASL struct {
	Mechanism string          `json:"mechanism" doc:"Required. plain, scram-sha-256 or scram-sha-512"`
	User      string          `json:"user" place:"name" doc:"Required. The user's name"`
	Password  topology.Secret `json:"password" doc:"Required. The user's password. With plain, it is sent in the clear unless tls is set"`
}

var mechanisms = map[string]func(user, password string) sasl.Mechanism{
	"plain":         func(u, p string) sasl.Mechanism { return plain.Auth{User: u, Pass: p}.AsMechanism() },
	"scram-sha-256": func(u, p string) sasl.Mechanism { return scram.Auth{User: u, Pass: p}.AsSha256Mechanism() },
	"scram-sha-512": func(u, p string) sasl.Mechanism { return scram.Auth{User: u, Pass: p}.AsSha512Mechanism() },
}

func (s *SASL) check() error {
	switch {
	case s == nil:
		return nil
	case mechanisms[strings.ToLower(s.Mechanism)] == nil:
		return setting.Errorf("sasl.mechanism", "unknown mechanism %.80q; use plain, scram-sha-256 or scram-sha-512", s.Mechanism)
	case s.User == "":
		return setting.Errorf("sasl.user", "SASL needs a user")
	case s.Password.IsZero():
		return setting.Errorf("sasl.password", "SASL needs a password, as in {env: KAFKA_PASSWORD}")
	}
	return setting.Wrap("sasl.password", s.Password.Check())
}

// target is the settings that the spout and the bolt share.
type target struct {
	brokers []string
	topic   string
	tls     *tlsconfig.Settings
	sasl    *SASL
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func (a target) check() error {
	if len(a.brokers) == 0 {
		return setting.Errorf("brokers", "it needs at least one broker, as in [kafka-1:9092]")
	}
	for i, broker := range a.brokers {
		host, port, _ := net.SplitHostPort(broker)
		// The text is not quoted, since a URL may hold a password.
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || host == "" || strings.ContainsAny(host, "/@, ") {
			return setting.Errorf(fmt.Sprintf("brokers[%d]", i), "a broker is one HOST:PORT, with no scheme or user")
		}
	}
	switch {
	case a.topic == "":
		return setting.Errorf("topic", "it needs a topic")
	case !topicName.MatchString(a.topic) || a.topic == "." || a.topic == "..":
		return setting.Errorf("topic", "%.80q is not a topic's name, which has up to 249 letters, digits, dots, - and _", a.topic)
	}
	return cmp.Or(a.tls.Check(), a.sasl.check())
}

// cluster makes a task's clients.
type cluster struct {
	settings target
	name     string
	options  []kgo.Opt
	// running is the task's context.
	running context.Context
	// needs is the ACLs that require was given.
	needs []acl
	// unreachable is why the last connection failed, or nil if it did not.
	unreachable atomic.Pointer[error]
}

// load reads the secrets and certificates.
func (a target) load(task topology.Task) (*cluster, error) {
	c := &cluster{settings: a, name: strings.Join(a.brokers, ","), running: task.Context()}
	c.options = []kgo.Opt{
		kgo.SeedBrokers(a.brokers...), kgo.ClientID("gale"), kgo.WithHooks(c), kgo.DisableClientMetrics(), kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(time.Duration(tries)*50*time.Millisecond, time.Second) }),
	}
	config, err := a.tls.Config()
	if err != nil {
		return nil, err
	}
	if config != nil {
		c.options = append(c.options, kgo.DialTLSConfig(config))
	}
	if a.sasl != nil {
		password, err := a.sasl.Password.Reveal()
		if err != nil {
			return nil, fmt.Errorf("sasl.password: %w", err)
		}
		c.options = append(c.options, kgo.SASL(mechanisms[strings.ToLower(a.sasl.Mechanism)](a.sasl.User, password)))
	}
	return c, nil
}

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (c *cluster) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err == nil {
		c.unreachable.Store(nil)
	} else if !isAny(err, context.Canceled, context.DeadlineExceeded, kgo.ErrClientClosed) {
		c.unreachable.Store(&err)
	}
}

// outage marks the error of a request as transient. For a timeout it gives the cause, if a failed connection shows one.
func (c *cluster) outage(err error) error {
	if err == nil {
		return nil
	}
	if isAny(err, context.DeadlineExceeded, kgo.ErrClientClosed) {
		if cause := c.unreachable.Load(); cause != nil {
			err = *cause
		} else {
			err = errors.New("no answer in time")
		}
	}
	return topology.Transient(c.wrap(c.explainDenial(err)))
}

func (c *cluster) wrap(err error) error { return fmt.Errorf("kafka at %s: %w", c.name, err) }

// cannotOpen is outage for a task that is opening, for which a failed sign-in or a missing permission may mean wrong
// settings.
func (c *cluster) cannotOpen(task topology.Task, err error) error {
	err = c.outage(err)
	if errors.As(err, new(*tls.CertificateVerificationError)) ||
		isAny(err, errDenied, kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState) {
		return retry.IfRestarted(task, errors.Unwrap(err))
	}
	return err
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// retryCoordinator repeats a request while its coordinator is starting, or is still ending a transaction.
func retryCoordinator(ctx context.Context, request func() error) error {
	for {
		err := request()
		if !isAny(err, kerr.ConcurrentTransactions, kerr.UnstableOffsetCommit, kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress, kerr.NotCoordinator) {
			return err
		}
		if !retry.Sleep(ctx, 20*time.Millisecond) {
			return err
		}
	}
}
