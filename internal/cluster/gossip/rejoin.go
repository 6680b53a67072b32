package gossip

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/network"
)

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
