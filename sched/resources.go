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
// labels, and over as many zones as it can. It uses more workers than the spec asks for if only they fit.
// To fit a topology it evicts those of a lower priority, the lowest and youngest first.
type ResourceAware struct{}

// Prepare implements Scheduler. ResourceAware has no settings.
func (ResourceAware) Prepare(config json.RawMessage) error { return ReadConfig(config, &struct{}{}) }

// packer is a board with accounts of what each node has left.
type packer struct {
	*board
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
	p := newPacker(newBoard(topologies, cluster))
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

func newPacker(b *board) *packer {
	p := &packer{board: b, binOf: map[string]*bin{}, needs: map[*job][]amount{}}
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
// for. Of a node that cannot start workers nothing is known, so its own stay.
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

// reinstate undoes evict, if the same slots still have room.
func (p *packer) reinstate(j *job, workers []Worker) {
	for _, w := range workers {
		b, need := p.binOf[w.Slot.Node], p.need(j, w.Executors)
		if _, taken := b.holders[w.Slot.Number]; taken || b.Slots > 0 && !b.fits(need) {
			p.evict(j)
			return
		}
		b.used = b.used.plus(need)
		p.restore(j, w)
	}
}

// evictFor places a job at the cost of as few lower ones as it can find, or else changes nothing.
func (p *packer) evictFor(j *job, lower []*job) bool {
	lower = slices.DeleteFunc(slices.Clone(lower), func(victim *job) bool {
		return victim.Spec.Config.Priority == j.Spec.Config.Priority || len(victim.Workers) == 0
	})
	slices.Reverse(lower)
	before, placed := p.changes, false
	var held [][]Worker
	// The victims double, which bounds the tries. Those that were not needed are reinstated.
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
		p.reinstate(lower[i], workers)
	}
	if !placed {
		p.changes = before
	}
	return placed
}

// room sums what the nodes that a job could use have left, and finds the most of each that any one has.
func (p *packer) room(j *job) (total, largest amount, slots int) {
	for _, b := range p.bins {
		if b.free() > 0 && b.Accepts(&j.Topology) {
			left := b.capacity.minus(b.used)
			total, slots = total.plus(left), slots+b.free()
			largest = largest.atLeast(left)
		}
	}
	return total, largest, slots
}

// heaviest returns the most of each that any one of some executors needs.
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
			share(&j.Topology, unplaced, groups)
			if p.seat(j, groups) || p.seat(j, p.byWeight(j, unplaced, count, largest)) {
				return true
			}
		}
	}
	return p.squeeze(j, unplaced)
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
		lightest := 0
		for i := range sums {
			if sums[i].shareOf(scale) < sums[lightest].shareOf(scale) {
				lightest = i
			}
		}
		groups[lightest].Executors, sums[lightest] = append(groups[lightest].Executors, e), sums[lightest].plus(p.needs[j][e])
	}
	return groups
}

// seat finds a node for every group, or for none.
func (p *packer) seat(j *job, groups []Worker) bool {
	before, running := p.changes, len(j.Workers)
	inZone := make([]int, p.zones)
	for _, w := range j.Workers {
		inZone[p.binOf[w.Slot.Node].zone]++
	}
	undo := p.countOwn(j)
	for _, group := range groups {
		var best *bin
		need := p.need(j, group.Executors)
		for _, b := range p.bins {
			if b.free() > 0 && b.fits(need) && b.Accepts(&j.Topology) && (best == nil ||
				cmp.Or(inZone[b.zone]-inZone[best.zone], b.own-best.own, cmp.Compare(b.used.shareOf(b.capacity), best.used.shareOf(best.capacity))) < 0) {
				best = b
			}
		}
		if best == nil {
			break
		}
		p.add(j, best.node, group.Executors)
		best.used = best.used.plus(need)
		best.own++
		inZone[best.zone]++
	}
	undo()
	if len(j.Workers) == running+len(groups) {
		return true
	}
	p.reinstate(j, p.evict(j)[:running])
	p.changes = before
	return false
}

// squeeze adds executors, all of them or none, to the job's emptiest worker whose node has room, and
// starts a worker on the node with most room only when none has.
func (p *packer) squeeze(j *job, executors []int) bool {
	type taker struct {
		bin       *bin
		size      int
		executors []int
	}
	var takers []*taker
	for _, w := range j.Workers {
		takers = append(takers, &taker{bin: p.binOf[w.Slot.Node], size: len(w.Executors)})
	}
	extra, scale := map[*bin]amount{}, p.need(j, executors)
	left := func(b *bin) float64 { return b.capacity.minus(b.used).shareOf(scale) }
	for _, e := range p.heaviestFirst(j, executors, scale) {
		need := p.needs[j][e]
		var best *taker
		for _, t := range takers {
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
			if roomiest == nil || len(takers) == topology.MaxWorkers {
				return false
			}
			best = &taker{bin: roomiest}
			takers = append(takers, best)
		}
		extra[best.bin], best.executors, best.size = extra[best.bin].plus(need), append(best.executors, e), best.size+1
	}
	for i, t := range takers {
		if i == len(j.Workers) {
			p.add(j, t.bin.node, nil)
		}
		j.Workers[i].Executors, t.bin.used = append(j.Workers[i].Executors, t.executors...), t.bin.used.plus(p.need(j, t.executors))
	}
	return true
}

func (p *packer) explain(j *job) {
	if have := len(j.Workers); have > 0 {
		j.reason = ""
		if have < j.WantedWorkers() {
			j.reason = fmt.Sprintf("running on %d of %d workers, as no more had room; rebalance once they have", have, j.WantedWorkers())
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
		rival := slices.ContainsFunc(other.Workers, func(w Worker) bool { return p.nodeOf(w).Accepts(&j.Topology) })
		if rival && other.Spec.Config.Priority > j.Spec.Config.Priority {
			j.reason += fmt.Sprintf("; topologies of a higher priority, such as %s, come first", other.Spec.Name)
			return
		}
	}
}
