package sched

import (
	"cmp"
	"slices"

	"github.com/galestream/gale/topology"
)

// graph is a topology's components by number, the ackers among them.
type graph struct {
	// of gives each executor's component.
	of         []int
	neighbours [][]int
	// order lists the components so that those which talk to each other come close together.
	order []int
}

func newGraph(t *Topology) graph {
	g, numbers := graph{of: make([]int, len(t.Executors))}, map[string]int{}
	for i, e := range t.Executors {
		if _, seen := numbers[e.Component]; !seen {
			numbers[e.Component] = len(numbers)
		}
		g.of[i] = numbers[e.Component]
	}
	g.neighbours = make([][]int, len(numbers))
	for _, edge := range t.Edges() {
		from, to := numbers[edge.From], numbers[edge.To]
		g.neighbours[from], g.neighbours[to] = append(g.neighbours[from], to), append(g.neighbours[to], from)
	}
	// Ackers follow the spouts, and come last so that they do not affect where the other components go.
	if ackers, has := numbers[topology.AckerID]; has {
		for _, spout := range t.Spec.Spouts {
			g.neighbours[ackers] = append(g.neighbours[ackers], numbers[spout.ID])
		}
	}
	visited := make([]bool, len(numbers))
	var visit func(int)
	visit = func(c int) {
		if !visited[c] {
			visited[c] = true
			g.order = append(g.order, c)
			for _, next := range g.neighbours[c] {
				visit(next)
			}
		}
	}
	for c := range visited {
		visit(c)
	}
	return g
}

// countByComponent counts each worker's executors by component.
func (g graph) countByComponent(workers []Worker) [][]int {
	counts := make([][]int, len(workers))
	for i, w := range workers {
		counts[i] = make([]int, len(g.neighbours))
		for _, e := range w.Executors {
			counts[i][g.of[e]]++
		}
	}
	return counts
}

// distribute adds executors to workers so that the workers end as equal in size as they can, and each
// component is spread evenly. Where that leaves a choice, an executor joins those that it talks to.
func distribute(t *Topology, executors []int, workers []Worker) {
	g := newGraph(t)
	shares, even := g.divide(executors, workers, true)
	if !even {
		shares, _ = g.divide(executors, workers, false)
	}
	for i := range workers {
		workers[i].Executors = append(workers[i].Executors, shares[i]...)
	}
}

// divide returns each worker's new executors, and whether every component is spread evenly. An executor goes to a
// worker that has the fewest of its component. With neighboursFirst, a tie goes to the worker with the most executors
// that it talks to, which may leave no way to spread the last components evenly. Otherwise a tie goes to the worker
// with the most room, which always comes out even if the workers start empty.
func (g graph) divide(executors []int, workers []Worker, neighboursFirst bool) (shares [][]int, even bool) {
	counts, room := g.countByComponent(workers), evenShares(workers, len(executors))
	waiting := make([][]int, len(g.neighbours))
	for _, e := range executors {
		waiting[g.of[e]] = append(waiting[g.of[e]], e)
	}
	shares, even = make([][]int, len(workers)), true
	give := func(c int) {
		best, bestAffinity, fewest := -1, 0, counts[0][c]
		for i := range workers {
			affinity := 0
			for _, neighbour := range g.neighbours[c] {
				affinity += counts[i][neighbour]
			}
			fewest = min(fewest, counts[i][c])
			if room[i] == 0 {
				continue
			}
			if best < 0 {
				best, bestAffinity = i, affinity
			}
			first, second := bestAffinity-affinity, room[best]-room[i]
			if !neighboursFirst {
				first, second = second, first
			}
			if cmp.Or(counts[i][c]-counts[best][c], first, second) < 0 {
				best, bestAffinity = i, affinity
			}
		}
		even = even && counts[best][c] == fewest
		shares[best] = append(shares[best], waiting[c][0])
		waiting[c] = waiting[c][1:]
		counts[best][c]++
		room[best]--
	}
	// Whole rounds go first, so that the remainders, which have the choice, cannot take their room.
	for _, c := range g.order {
		for range len(waiting[c]) / len(workers) * len(workers) {
			give(c)
		}
	}
	// A remainder needs room on as many workers as it has executors, so the large ones are not left to the end.
	order := slices.Clone(g.order)
	slices.SortStableFunc(order, func(a, b int) int { return len(waiting[b]) - len(waiting[a]) })
	for _, c := range order {
		for len(waiting[c]) > 0 {
			give(c)
		}
	}
	return shares, even
}

// evenShares says how many of count more executors each worker gets if each goes to the emptiest.
func evenShares(workers []Worker, count int) []int {
	room := make([]int, len(workers))
	for range count {
		room[lowest(len(workers), func(i int) int { return len(workers[i].Executors) + room[i] })]++
	}
	return room
}

// lowest returns the first index below n that has the lowest cost.
func lowest[T cmp.Ordered](n int, cost func(i int) T) (best int) {
	for i := 1; i < n; i++ {
		if cost(i) < cost(best) {
			best = i
		}
	}
	return best
}

// fillNewWorker fills a topology's last worker, which is empty, from the fullest of the others. It moves the
// fewest executors that give it an even share, and takes those of the components that it lacks most.
func fillNewWorker(t *Topology) {
	g := newGraph(t)
	last := len(t.Workers) - 1
	counts, fresh := g.countByComponent(t.Workers), &t.Workers[last]
	for range len(t.Executors) / len(t.Workers) {
		fullest := lowest(last, func(i int) int { return -len(t.Workers[i].Executors) })
		donor := &t.Workers[fullest]
		surplus := func(e int) int { return counts[fullest][g.of[e]] - counts[last][g.of[e]] }
		// On a tie the highest id goes, since ackers and then bolts cost less to move than spouts.
		moved := slices.MaxFunc(donor.Executors, func(a, b int) int { return cmp.Or(surplus(a)-surplus(b), a-b) })
		donor.Executors = slices.DeleteFunc(donor.Executors, func(e int) bool { return e == moved })
		fresh.Executors = append(fresh.Executors, moved)
		counts[fullest][g.of[moved]]--
		counts[last][g.of[moved]]++
	}
}
