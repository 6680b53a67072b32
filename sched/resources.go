package sched

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/galestream/gale/topology"
)

// ZoneLabel is the node label that ResourceAware spreads each topology over.
const ZoneLabel = "zone"

// ResourceAware places a topology whole or not at all, within the nodes' CPU and memory, on nodes with its
// labels, and over as many zones as it can. It uses more workers than the spec asks for if that is the only way to fit.
// To fit a topology it evicts those of a lower priority, the lowest and youngest first.
type ResourceAware struct{}

// Prepare implements Scheduler. ResourceAware has no settings.
func (ResourceAware) Prepare(config json.RawMessage) error { return ReadConfig(config, &struct{}{}) }

// packer is a placement that tracks how much CPU and memory each node has left.
type packer struct {
	*placement
	bins  []*bin
	binOf map[string]*bin
	// needs is by executor.
	needs map[*job][]amount
	zones int
}

type bin struct {
	*node
	capacity, used amount
	zone           int
}

func (b *bin) fits(need amount) bool { return b.used.plus(need).within(b.capacity) }

// Schedule implements Scheduler.
func (ResourceAware) Schedule(topologies []Topology, cluster Cluster) Plan {
	p := newPacker(newPlacement(topologies, cluster))
	ranked := slices.Clone(p.jobs)
	slices.SortStableFunc(ranked, func(a, b *job) int { return b.Spec.Config.Priority - a.Spec.Config.Priority })
	for _, j := range ranked {
		p.admit(j)
	}
	return p.untilStable(func() {
		for i, j := range ranked {
			if len(j.Unplaced()) > 0 && !p.place(j) && !p.evictFor(j, ranked[i+1:]) {
				p.evict(j)
			}
		}
		for _, j := range ranked {
			p.explain(j)
		}
	})
}

func newPacker(b *placement) *packer {
	p := &packer{placement: b, binOf: map[string]*bin{}, needs: map[*job][]amount{}}
	zones := map[string]int{}
	for _, n := range b.nodes {
		if _, seen := zones[n.Labels[ZoneLabel]]; !seen {
			zones[n.Labels[ZoneLabel]] = len(zones)
		}
		p.binOf[n.ID] = &bin{node: n, capacity: amountOf(n.Capacity), zone: zones[n.Labels[ZoneLabel]]}
		p.bins = append(p.bins, p.binOf[n.ID])
	}
	p.zones = len(zones)
	for _, j := range b.jobs {
		needs := make([]amount, len(j.Executors))
		for i, e := range j.Executors {
			if i > 0 && e.Component == j.Executors[i-1].Component {
				needs[i] = needs[i-1]
			} else {
				needs[i] = amountOf(j.Spec.Needs(e.Component))
			}
		}
		p.needs[j] = needs
	}
	return p
}

func (p *packer) need(j *job, executors []int) (sum amount) {
	needs := p.needs[j]
	for _, e := range executors {
		sum = sum.plus(needs[e])
	}
	return sum
}

// admit accounts for a job's running workers, and removes those that their nodes have no room
// for. The capacity of a node that cannot start workers is not known, so workers there stay.
func (p *packer) admit(j *job) {
	p.remove(j, func(w Worker) bool {
		b, need := p.binOf[w.Slot.Node], p.need(j, w.Executors)
		if b.Slots > 0 && !b.fits(need) {
			return true
		}
		b.used = b.used.plus(need)
		return false
	})
}

// evict removes all of a job's workers, and returns them.
func (p *packer) evict(j *job) []Worker {
	for _, w := range j.Workers {
		p.binOf[w.Slot.Node].used = p.binOf[w.Slot.Node].used.minus(p.need(j, w.Executors))
	}
	return p.remove(j, func(Worker) bool { return true })
}

// undoEvict undoes evict, if the same slots still have room.
func (p *packer) undoEvict(j *job, workers []Worker) {
	for _, w := range workers {
		b, need := p.binOf[w.Slot.Node], p.need(j, w.Executors)
		if _, taken := b.occupants[w.Slot.Number]; taken || b.Slots > 0 && !b.fits(need) {
			p.evict(j)
			return
		}
		b.used = b.used.plus(need)
		p.restore(j, w)
	}
}

// evictFor places a job by evicting as few jobs of a lower priority as it can. If that fails, it changes nothing.
func (p *packer) evictFor(j *job, lower []*job) bool {
	lower = slices.DeleteFunc(slices.Clone(lower), func(victim *job) bool {
		return victim.Spec.Config.Priority == j.Spec.Config.Priority || len(victim.Workers) == 0
	})
	slices.Reverse(lower)
	before, placed := p.changes, false
	var held [][]Worker
	// The number of victims doubles with each try, which bounds the tries. Victims that still fit afterwards are put
	// back.
	for batch := 1; len(held) < len(lower) && !placed; batch *= 2 {
		for _, victim := range lower[len(held):min(batch, len(lower))] {
			for _, w := range victim.Workers {
				p.nodeOf(w).vacated[w.Slot.Number] = true
			}
			held = append(held, p.evict(victim))
		}
		placed = p.place(j)
	}
	for i, workers := range slices.Backward(held) {
		for _, w := range workers {
			clear(p.nodeOf(w).vacated)
		}
		p.undoEvict(lower[i], workers)
	}
	if !placed {
		p.changes = before
	}
	return placed
}

// room returns the total that is left on the nodes that a job could use, the most CPU and the most memory that any one
// of them has left, and their free slots.
func (p *packer) room(j *job) (total, largest amount, slots int) {
	for _, b := range p.bins {
		if b.free() > 0 && b.Accepts(&j.Topology) {
			left := b.capacity.minus(b.used)
			slots += b.free()
			total = total.plus(left)
			largest = largest.atLeast(left)
		}
	}
	return total, largest, slots
}

// heaviest returns the most CPU and the most memory that any one of the executors needs.
func (p *packer) heaviest(j *job, executors []int) (most amount) {
	for _, e := range executors {
		most = most.atLeast(p.needs[j][e])
	}
	return most
}

// place puts all of a job's unplaced executors into new workers of even size or, failing that, wherever they fit.
func (p *packer) place(j *job) bool {
	unplaced := j.Unplaced()
	total, largest, slots := p.room(j)
	if need := p.need(j, unplaced); need.within(total) && p.heaviest(j, unplaced).within(largest) {
		most := min(len(unplaced), slots, topology.MaxWorkers-len(j.Workers))
		fewest := max(min(j.WantedWorkers()-len(j.Workers), most), int(math.Ceil(need.shareOf(largest))), 1)
		for count := fewest; count <= min(most, fewest+evenTries-1); count++ {
			groups := make([]Worker, count)
			distribute(&j.Topology, unplaced, groups)
			if p.assignGroups(j, groups) || p.assignGroups(j, p.byWeight(j, unplaced, count, largest)) {
				return true
			}
		}
	}
	return p.placeUnevenly(j, unplaced)
}

// evenTries is how many numbers of workers are tried before evenness is given up.
const evenTries = 4

func (p *packer) heaviestFirst(j *job, executors []int, scale amount) []int {
	needs := p.needs[j]
	return slices.SortedStableFunc(slices.Values(executors), func(a, b int) int { return cmp.Compare(needs[b].shareOf(scale), needs[a].shareOf(scale)) })
}

// byWeight divides executors into groups with needs as equal as they can be.
func (p *packer) byWeight(j *job, executors []int, count int, scale amount) []Worker {
	groups, sums := make([]Worker, count), make([]amount, count)
	for _, e := range p.heaviestFirst(j, executors, scale) {
		lightest := lowest(count, func(i int) float64 { return sums[i].shareOf(scale) })
		groups[lightest].Executors = append(groups[lightest].Executors, e)
		sums[lightest] = sums[lightest].plus(p.needs[j][e])
	}
	return groups
}

// assignGroups finds a node for every group, or for none.
func (p *packer) assignGroups(j *job, groups []Worker) bool {
	before, running := p.changes, len(j.Workers)
	inZone := make([]int, p.zones)
	for _, w := range j.Workers {
		inZone[p.binOf[w.Slot.Node].zone]++
	}
	undo := p.countJobWorkers(j)
	for _, group := range groups {
		var best *bin
		need := p.need(j, group.Executors)
		for _, b := range p.bins {
			if b.free() > 0 && b.fits(need) && b.Accepts(&j.Topology) && (best == nil ||
				cmp.Or(inZone[b.zone]-inZone[best.zone], b.jobWorkers-best.jobWorkers, cmp.Compare(b.used.shareOf(b.capacity), best.used.shareOf(best.capacity))) < 0) {
				best = b
			}
		}
		if best == nil {
			break
		}
		p.add(j, best.node, group.Executors)
		best.used = best.used.plus(need)
		best.jobWorkers++
		inZone[best.zone]++
	}
	undo()
	if len(j.Workers) == running+len(groups) {
		return true
	}
	p.undoEvict(j, p.evict(j)[:running])
	p.changes = before
	return false
}

// placeUnevenly places all the executors or none. Each goes to the job's emptiest worker whose node has room. If there
// is none, it starts a worker on the node with the most room.
func (p *packer) placeUnevenly(j *job, executors []int) bool {
	type target struct {
		bin       *bin
		size      int
		executors []int
	}
	var targets []*target
	for _, w := range j.Workers {
		targets = append(targets, &target{bin: p.binOf[w.Slot.Node], size: len(w.Executors)})
	}
	extra, scale := map[*bin]amount{}, p.need(j, executors)
	left := func(b *bin) float64 { return b.capacity.minus(b.used).shareOf(scale) }
	for _, e := range p.heaviestFirst(j, executors, scale) {
		need := p.needs[j][e]
		var best *target
		for _, t := range targets {
			if (best == nil || t.size < best.size) && t.bin.fits(extra[t.bin].plus(need)) {
				best = t
			}
		}
		if best == nil {
			var roomiest *bin
			for _, b := range p.bins {
				if b.free() > 0 && b.fits(extra[b].plus(need)) && b.Accepts(&j.Topology) && (roomiest == nil || left(b) > left(roomiest)) {
					roomiest = b
				}
			}
			if roomiest == nil || len(targets) == topology.MaxWorkers {
				return false
			}
			best = &target{bin: roomiest}
			targets = append(targets, best)
		}
		extra[best.bin] = extra[best.bin].plus(need)
		best.executors = append(best.executors, e)
		best.size++
	}
	for i, t := range targets {
		if i == len(j.Workers) {
			p.add(j, t.bin.node, nil)
		}
		j.Workers[i].Executors = append(j.Workers[i].Executors, t.executors...)
		t.bin.used = t.bin.used.plus(p.need(j, t.executors))
	}
	return true
}

func (p *packer) explain(j *job) {
	if have := len(j.Workers); have > 0 {
		j.reason = ""
		if have < j.WantedWorkers() {
			j.reason = fmt.Sprintf("running on %d of %d workers, because no node had room for more; run `gale rebalance` when one has", have, j.WantedWorkers())
		}
		return
	}
	total, largest, slots := p.room(j)
	j.explain(p.nodes, "the cluster")
	if slots > 0 {
		j.reason = fmt.Sprintf("waiting: it needs %v, and the nodes with a free slot have %v left, at most %v on one", p.need(j, j.Unplaced()), total, largest)
		if most := p.heaviest(j, j.Unplaced()); !most.within(largest) && len(j.Executors) > 1 {
			j.reason += fmt.Sprintf("; one executor alone needs up to %v", most)
		}
	}
	for _, other := range p.jobs {
		competes := slices.ContainsFunc(other.Workers, func(w Worker) bool { return p.nodeOf(w).Accepts(&j.Topology) })
		if competes && other.Spec.Config.Priority > j.Spec.Config.Priority {
			j.reason += fmt.Sprintf("; topologies of a higher priority, such as %s, come first", other.Spec.Name)
			return
		}
	}
}
