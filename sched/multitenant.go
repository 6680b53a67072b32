package sched

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Multitenant gives each user with a quota whole nodes, as many as that user's workers need and up to
// the quota. It takes them from the shared pool, where all other users run, moving what was there.
// Within a pool it places as Default does.
type Multitenant struct {
	config struct {
		settling
		// Quotas is in nodes, by user.
		Quotas map[string]int `json:"quotas"`
	}
}

// Prepare implements Scheduler. The settings are quotas and settle.
func (m *Multitenant) Prepare(config json.RawMessage) error {
	if err := ReadConfig(config, &m.config); err != nil {
		return err
	}
	return checkNodeCounts("quotas", m.config.Quotas)
}

func checkNodeCounts(setting string, counts map[string]int) error {
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		if counts[key] < 1 {
			return fmt.Errorf("%s: %s has %d nodes; it must be at least 1", setting, key, counts[key])
		}
	}
	return nil
}

// Schedule implements Scheduler.
func (m *Multitenant) Schedule(topologies []Topology, cluster Cluster) Plan {
	b := newPlacement(topologies, cluster)
	return b.untilStable(func() {
		var tenants []*pool
		byOwner := map[string]*pool{}
		shared := &pool{placement: b, nodes: slices.Clone(b.nodes), name: "the shared pool", settle: m.config.settle()}
		for _, j := range b.jobs {
			p := shared
			if quota := m.config.Quotas[j.Owner]; quota > 0 {
				if byOwner[j.Owner] == nil {
					byOwner[j.Owner] = &pool{placement: b, settle: shared.settle}
					tenants = append(tenants, byOwner[j.Owner])
				}
				p = byOwner[j.Owner]
			}
			p.jobs = append(p.jobs, j)
		}
		for _, p := range tenants {
			p.takeOwnNodes(shared, m.config.Quotas[p.jobs[0].Owner])
		}
		for _, p := range tenants {
			m.grow(p, shared)
		}
		for _, p := range append(tenants, shared) {
			b.evictOutside(p.jobs, p.nodes)
		}
		for _, p := range append(tenants, shared) {
			p.spread()
		}
	})
}

// takeOwnNodes takes from the shared pool up to limit of the nodes that already run only this pool's jobs, the fullest first.
func (p *pool) takeOwnNodes(shared *pool, limit int) {
	own := slices.DeleteFunc(slices.Clone(shared.nodes), func(n *node) bool {
		return !n.runsOnly(func(j *job) bool { return slices.Contains(p.jobs, j) })
	})
	slices.SortStableFunc(own, func(a, b *node) int { return byLoad(b, a) })
	for _, n := range own[:min(limit, len(own))] {
		p.take(shared, n)
	}
}

func (p *pool) take(shared *pool, n *node) {
	p.nodes = append(p.nodes, n)
	shared.nodes = slices.DeleteFunc(shared.nodes, func(other *node) bool { return other == n })
}

// grow takes nodes for a tenant's jobs that lack workers, those that displace the fewest others first.
func (m *Multitenant) grow(p, shared *pool) {
	owner := p.jobs[0].Owner
	quota := m.config.Quotas[owner]
	displaced := func(n *node) int {
		count := 0
		for _, j := range n.occupants {
			if j == nil || j.Owner != owner {
				count++
			}
		}
		return count
	}
	p.evictOutside(p.jobs, p.nodes)
	promised := map[*node]int{}
	for _, j := range p.jobs {
		lost := len(j.Unplaced()) > 0
		usable := func(n *node) bool {
			return n.Slots > 0 && len(n.Busy) == 0 && n.Accepts(&j.Topology) && (lost || p.settled(n))
		}
		for range j.WantedWorkers() - len(j.Workers) {
			n := bestNode(p.nodes, func(n *node) bool { return usable(n) && n.free()+displaced(n) > promised[n] }, byLoad)
			if n == nil && len(p.nodes) < quota {
				n = bestNode(shared.nodes, usable, func(a, b *node) int { return cmp.Or(displaced(a)-displaced(b), b.Slots-a.Slots) })
				if n != nil {
					p.take(shared, n)
				}
			}
			if n == nil {
				break
			}
			promised[n]++
		}
	}
	p.name = fmt.Sprintf("the pool of %s (nodes: %d, quota: %d)", owner, len(p.nodes), quota)
}
