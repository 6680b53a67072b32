package consensus

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"regexp"
	"slices"

	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/network"
)

// Config describes a node.
type Config struct {
	Name    string
	DataDir string
	// Bind is an IP address. Advertise is the IP that other nodes dial: Bind by
	// default, and required when Bind is 0.0.0.0 or ::.
	Bind, Advertise string
	// Port is the API port, which the caller binds. The peer and gossip ports
	// are the next two.
	Port int
	// Join lists nodes' API addresses, and may include this node's. An empty
	// node with none founds a cluster of one.
	Join []string
	// Expect is how many empty nodes found a cluster together. With Join and
	// without Expect, a node never founds one.
	Expect int
	Slots  int
	// Format is the highest version of the commands that FSM can apply. The other nodes are told of it.
	Format int

	Keys    *auth.Keys
	Network *network.Layer
	Log     *slog.Logger
	FSM     StateMachine
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,63}$`)

// Validate reports the first setting that Open would refuse.
func (c Config) Validate() error {
	switch {
	case !namePattern.MatchString(c.Name):
		return fmt.Errorf("--name %q: use 1 to 63 letters, digits, '-', '_' or '.'", c.Name)
	case c.DataDir == "":
		return errors.New("--data-dir is missing")
	case c.Port < 1 || c.Port > 65535-network.GossipOffset:
		return fmt.Errorf("--port %d: use 1 to %d, since a node also takes the next two", c.Port, 65535-network.GossipOffset)
	case c.Slots < 0:
		return fmt.Errorf("--slots %d: use 0 or more", c.Slots)
	case c.Expect < 0:
		return fmt.Errorf("--expect %d: use 1 or more", c.Expect)
	case c.Expect > 1 && len(c.Join) == 0:
		return fmt.Errorf("--expect %d needs --join, with the API addresses of the nodes", c.Expect)
	}
	for _, seed := range c.Join {
		if network.GossipAddr(seed) == "" || seed[0] == ':' {
			return fmt.Errorf("--join %q: use the HOST:PORT of a node's API", seed)
		}
	}
	_, _, err := c.addresses()
	return err
}

func (c Config) addresses() (bind, advertise netip.Addr, err error) {
	bind, err = netip.ParseAddr(c.Bind)
	if err != nil {
		return bind, advertise, fmt.Errorf("--bind %q: use an IP address, such as 127.0.0.1", c.Bind)
	}
	advertise = bind
	if c.Advertise != "" {
		advertise, err = netip.ParseAddr(c.Advertise)
		if err != nil {
			return bind, advertise, fmt.Errorf("--advertise %q: use an IP address", c.Advertise)
		}
	}
	if advertise.Unmap().IsUnspecified() {
		return bind, advertise, fmt.Errorf("other nodes cannot dial %s: set --advertise to this machine's IP address", advertise)
	}
	return bind.Unmap(), advertise.Unmap(), nil
}

func (c Config) seeds() []string { return slices.Compact(slices.Sorted(slices.Values(c.Join))) }
