// Package redis has a spout that reads a Redis stream, and a bolt that writes to streams and hashes.
package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/tlsconfig"
	"github.com/galestream/gale/topology"
)

// callTimeout bounds a dial, and the silence of a call, unless the URL says otherwise.
const callTimeout, noLimit = 10 * time.Second, 100_000 * time.Hour

// The client has one logger for the process, which would print again what the tasks report. A program can
// still set its own.
func init() { goredis.SetLogger(debugLog{}) }

type debugLog struct{}

func (debugLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}

// server is the settings that the spout and the bolt share.
type server struct {
	url, password topology.Secret
	tls           *tlsconfig.Settings
}

func (s server) check() error {
	if s.url.IsZero() {
		return setting.Errorf("url", "give the server's URL, such as redis://host:6379/0")
	}
	return cmp.Or(setting.Wrap("url", s.url.Check()), setting.Wrap("password", s.password.Check()), s.tls.Check())
}

var errURL = topology.Fatal(errors.New("url must be like redis://user:password@host:6379/0, rediss://host or unix:///path, with a host, and any /, ?, # or % in the password escaped"))

// options reads the secrets. Its errors quote no part of them. A variable or file that one node lacks is not fatal.
func (s server) options() (*goredis.Options, error) {
	address, err := s.url.Reveal()
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	// The client would take no host for localhost, and the start of a password with a # in it for a host.
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "unix" && u.Hostname() == "" || strings.Contains(address, "#") {
		return nil, errURL
	}
	o, err := goredis.ParseURL(address)
	if err != nil {
		return nil, errURL
	}
	password, err := s.password.Reveal()
	if err != nil {
		return nil, fmt.Errorf("password: %w", err)
	}
	o.Password = cmp.Or(password, o.Password)
	o.DialTimeout, o.ReadTimeout = cmp.Or(o.DialTimeout, callTimeout), cmp.Or(o.ReadTimeout, callTimeout)
	if o.ReadTimeout < 0 {
		o.ReadTimeout = noLimit
	}
	o.MinIdleConns = 0
	// A retry inside the client would hide a lost reply, and with it the entries that the reply had.
	o.MaxRetries, o.DialerRetries = -1, 1
	o.Protocol, o.DisableIdentity, o.MaintNotificationsConfig = 2, true, &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	secure, err := s.tls.Config()
	if secure != nil {
		secure.ServerName, o.TLSConfig = cmp.Or(secure.ServerName, u.Hostname()), secure
	}
	return o, err
}

// An error reply starts with a code, such as NOPERM. These share the code ERR with errors that pass by themselves, and
// Redis offers only their text to tell them apart.
const (
	noSuchKey       = "ERR no such key"
	streamExhausted = "ERR The stream has exhausted"
	needsNoPassword = "ERR AUTH"
	noSuchDatabase  = "ERR DB index"
	noSuchCommand   = "ERR unknown command"
)

// isReply reports whether err is a reply from the server that starts with one of these codes or texts.
func isReply(err error, starts ...string) bool {
	reply, ok := errors.AsType[goredis.Error](err)
	return ok && slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(reply.Error(), start) })
}

// classify marks an error that is not a record's fault. Once the settings have worked, it is transient.
func (c *connection) classify(err error) error {
	switch {
	case isReply(err, "MOVED", "ASK", "CROSSSLOT"):
		return topology.Fatal(fmt.Errorf("the server is part of a Redis Cluster, which is not supported: %w", err))
	case !c.worked && !c.restarted && isReply(err, "WRONGPASS", "NOAUTH", "NOPERM", "WRONGTYPE", needsNoPassword, noSuchDatabase, noSuchCommand):
		return topology.Fatal(err)
	}
	return topology.Transient(err)
}
