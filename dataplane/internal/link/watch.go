package link

import (
	"context"
	"slices"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
)

// watch checks and pings the links until ctx ends.
func (m *Mesh) watch(ctx context.Context) {
	last := time.Now()
	for backoff.SleepToBeat(ctx, checkEvery) {
		now := time.Now()
		// Rounding keeps the timer's jitter out of the sums.
		m.check(now.Sub(last).Round(checkEvery))
		last = now
	}
}

func (m *Mesh) check(elapsed time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range m.links {
		s := l.session.Load()
		ping := l.health.check(elapsed, s != nil && s.takeHeard(), s != nil && s.peerDeaf.Load())
		if s != nil && ping {
			s.ping(l.health.isDeaf())
		}
	}
}

// Outages lists the links that have not worked for a while, by peer.
func (m *Mesh) Outages() []control.LinkOutage {
	m.mu.Lock()
	defer m.mu.Unlock()
	var outages []control.LinkOutage
	for h, l := range m.links {
		if !l.health.isOut() {
			continue
		}
		o := control.LinkOutage{
			Peer: l.peer.ID, Incarnation: l.peer.Incarnation, Epoch: h.Epoch, Placement: h.Placement,
			For: l.health.failing, Inbound: l.health.isDeaf(),
		}
		if err := l.dialError.Load(); err != nil {
			o.Error = *err
		}
		outages = append(outages, o)
	}
	slices.SortFunc(outages, func(a, b control.LinkOutage) int { return a.Peer - b.Peer })
	return outages
}
