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

// amount is topology.Resources in whole numbers, which add up exactly.
type amount struct{ millicores, bytes int64 }

func amountOf(r topology.Resources) amount {
	return amount{int64(math.Round(r.CPU * 1000)), int64(r.Memory)}
}

func (a amount) plus(o amount) amount  { return amount{a.millicores + o.millicores, a.bytes + o.bytes} }
func (a amount) minus(o amount) amount { return amount{a.millicores - o.millicores, a.bytes - o.bytes} }
func (a amount) within(o amount) bool  { return a.millicores <= o.millicores && a.bytes <= o.bytes }

// shareOf is the larger of the two fractions.
func (a amount) shareOf(o amount) float64 {
	return max(float64(a.millicores)/float64(max(o.millicores, 1)), float64(a.bytes)/float64(max(o.bytes, 1)))
}

func (a amount) String() string {
	return fmt.Sprintf("%g cores and %v", float64(a.millicores)/1000, topology.Size(a.bytes))
}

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

// admit accounts for a job's running workers, and removes those that their nodes have no room or labels
// for. Of a node that cannot start workers nothing is known, so its own stay.
func (p *packer) admit(j *job) {
	p.remove(j, func(w Worker) bool {
		b, need := p.binOf[w.Slot.Node], p.need(j, w.Executors)
		if b.Slots > 0 && (!b.fits(need) || !b.Accepts(&j.Topology)) {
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
func (p *packer) reinstate(j *job, workers []Worker) bool {
	for _, w := range workers {
		b, need := p.binOf[w.Slot.Node], p.need(j, w.Executors)
		if _, taken := b.holders[w.Slot.Number]; taken || b.Slots > 0 && !b.fits(need) {
			p.evict(j)
			return false
		}
		b.used = b.used.plus(need)
		p.restore(j, w)
	}
	return true
}

// evictFor places a job at the cost of as few lower ones as it can find, or else changes nothing.
func (p *packer) evictFor(j *job, lower []*job) bool {
	before := p.changes
	var victims []*job
	held, placed := map[*job][]Worker{}, false
	for _, victim := range slices.Backward(lower) {
		if victim.Spec.Config.Priority == j.Spec.Config.Priority || placed {
			break
		}
		if len(victim.Workers) > 0 {
			victims, held[victim] = append(victims, victim), p.evict(victim)
			placed = p.place(j)
		}
	}
	for _, victim := range slices.Backward(victims) {
		p.reinstate(victim, held[victim])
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
			largest = amount{max(largest.millicores, left.millicores), max(largest.bytes, left.bytes)}
		}
	}
	return total, largest, slots
}

// place puts all of a job's unplaced executors into new workers or, failing that, into its running ones.
func (p *packer) place(j *job) bool {
	unplaced := j.Unplaced()
	total, largest, slots := p.room(j)
	if need := p.need(j, unplaced); need.within(total) {
		most := min(len(unplaced), slots, topology.MaxWorkers-len(j.Workers))
		fewest := max(min(j.WantedWorkers()-len(j.Workers), most), int(math.Ceil(need.shareOf(largest))), 1)
		for count := fewest; count <= most; count += 1 + (count-fewest)/4 {
			groups := make([]Worker, count)
			if share(&j.Topology, unplaced, groups); p.seat(j, groups) || p.seat(j, p.byWeight(j, unplaced, count, largest)) {
				return true
			}
		}
	}
	return p.squeeze(j, unplaced)
}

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
	if undo(); len(j.Workers) == running+len(groups) {
		return true
	}
	p.reinstate(j, p.evict(j)[:running])
	p.changes = before
	return false
}

// squeeze adds executors to running workers whose nodes have room, all of them or none.
func (p *packer) squeeze(j *job, executors []int) bool {
	extra, takers := map[*bin]amount{}, make([][]int, len(j.Workers))
	for _, e := range p.heaviestFirst(j, executors, p.need(j, executors)) {
		best := -1
		for i, w := range j.Workers {
			b := p.binOf[w.Slot.Node]
			if b.fits(extra[b].plus(p.needs[j][e])) && (best < 0 || len(w.Executors)+len(takers[i]) < len(j.Workers[best].Executors)+len(takers[best])) {
				best = i
			}
		}
		if best < 0 {
			return false
		}
		b := p.binOf[j.Workers[best].Slot.Node]
		extra[b], takers[best] = extra[b].plus(p.needs[j][e]), append(takers[best], e)
	}
	for i := range j.Workers {
		b := p.binOf[j.Workers[i].Slot.Node]
		j.Workers[i].Executors, b.used = append(j.Workers[i].Executors, takers[i]...), b.used.plus(p.need(j, takers[i]))
	}
	return true
}

func (p *packer) explain(j *job) {
	if have := len(j.Workers); have > 0 {
		if j.reason = ""; have < j.WantedWorkers() {
			j.reason = fmt.Sprintf("running on %d of %d workers, as no more had room; rebalance once they have", have, j.WantedWorkers())
		}
		return
	}
	total, largest, slots := p.room(j)
	if j.explain(p.nodes, "the cluster"); slots > 0 {
		j.reason = fmt.Sprintf("waiting: it needs %v, and the nodes with a free slot have %v left, at most %v on one", p.need(j, j.Unplaced()), total, largest)
	}
	for _, other := range p.jobs {
		rival := slices.ContainsFunc(other.Workers, func(w Worker) bool { return p.nodeOf(w).Accepts(&j.Topology) })
		if rival && other.Spec.Config.Priority > j.Spec.Config.Priority {
			j.reason += fmt.Sprintf("; topologies of a higher priority, such as %s, come first", other.Spec.Name)
			return
		}
	}
}
