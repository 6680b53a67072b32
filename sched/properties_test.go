package sched

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/galestream/gale/topology"
	"pgregory.net/rapid"
)

var (
	quotas   = map[string]int{"red": 1, "green": 3}
	isolated = map[string]int{"t0": 1, "t3": 2, "t5": 3}
	configs  = map[string]string{
		"multitenant": `{"quotas": {"red": 1, "green": 3}}`,
		"isolation":   `{"nodes": {"t0": 1, "t3": 2, "t5": 3}}`,
	}
)

func drawSpec(t *rapid.T, name string) *topology.Spec {
	spec := chain(name, rapid.IntRange(1, 5).Draw(t, "workers"), rapid.IntRange(0, 3).Draw(t, "ackers"), rapid.SliceOfN(rapid.IntRange(1, 7), 1, 4).Draw(t, "sizes"))
	spec.Config.Priority = rapid.IntRange(0, 2).Draw(t, "priority")
	spec.Config.NodeLabels = rapid.SampledFrom([]map[string]string{nil, nil, nil, {"zone": "1"}}).Draw(t, "labels")
	for c := range spec.Components() {
		c.Requests = rapid.SampledFrom([]topology.Resources{{}, {}, {CPU: 0.7}, {Memory: 1 << 30}}).Draw(t, "requests")
	}
	return spec
}

// happen makes one random event, and says which.
func (w *world) happen(t *rapid.T) string {
	id, name := fmt.Sprint("n", rapid.IntRange(0, 6).Draw(t, "node")), fmt.Sprint("t", rapid.IntRange(0, 7).Draw(t, "topology"))
	event := rapid.SampledFrom([]string{"join", "join", "submit", "submit", "kill", "drain", "relabel", "lose", "unlist", "avoid", "wait"}).Draw(t, "event")
	switch event {
	case "join":
		if n := int(id[1] - '0'); !slices.ContainsFunc(w.cluster.Nodes, func(n Node) bool { return n.ID == id }) {
			w.cluster.Nodes = append(w.cluster.Nodes, Node{
				ID: id, Slots: 1 + n%4, Labels: map[string]string{"zone": fmt.Sprint(n % 3)},
				Capacity: topology.Resources{CPU: float64(2 + n), Memory: 8 << 30},
			})
		}
	case "submit":
		if !slices.ContainsFunc(w.topologies, func(t Topology) bool { return t.ID == name }) {
			w.submit(rapid.SampledFrom([]string{"red", "green", "other"}).Draw(t, "owner"), drawSpec(t, name))
		}
	case "kill":
		w.kill(name)
	case "drain":
		w.drain(name)
	case "relabel":
		if i := slices.IndexFunc(w.cluster.Nodes, func(n Node) bool { return n.ID == id }); i >= 0 {
			w.cluster.Nodes[i].Labels = map[string]string{"zone": name[1:]}
		}
	case "lose":
		w.lose(id)
	case "unlist":
		w.unlist(id)
	case "avoid":
		if i := slices.IndexFunc(w.topologies, func(t Topology) bool { return t.ID == name }); i >= 0 {
			w.topologies[i].Avoid = []string{id}
		}
	case "wait":
		w.wait(20 * time.Second)
	}
	return event
}

// Each plan is also checked by world.schedule: it is valid, repeatable and its own next plan.
func TestEverySchedulerKeepsItsRules(t *testing.T) {
	rules := map[string]func(*world){"multitenant": quotasHold, "isolation": isolationHolds, "resource-aware": capacityHolds}
	names := slices.Sorted(maps.Keys(Builtin()))
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			rapid.Check(t, func(t *rapid.T) {
				// It takes over whatever another scheduler has left.
				w, first := &world{t: t}, rapid.SampledFrom(names).Draw(t, "first")
				w.use(first, configs[first])
				for range rapid.IntRange(0, 15).Draw(t, "earlier events") {
					w.happen(t)
					w.schedule()
				}
				w.use(name, configs[name])
				w.schedule()
				for range 25 {
					event := w.happen(t)
					before := slices.Clone(w.topologies)
					disturbed := w.schedule()
					avoidanceHolds(w, before)
					labelsHold(w)
					if rules[name] != nil {
						rules[name](w)
					}
					harmless := (event == "unlist" || event == "drain") && !anySettled(w)
					if disturbed > 0 && (name == "even" && event != "relabel" && event != "join" || name == "default" && harmless) {
						t.Fatalf("%d running executors were disturbed by a %s", disturbed, event)
					}
				}
			})
		})
	}
}

func anySettled(w *world) bool {
	return slices.ContainsFunc(w.cluster.Nodes, func(n Node) bool { return n.UpFor >= settling{}.settle() })
}

func avoidanceHolds(w *world, before []Topology) {
	for i, t := range w.topologies {
		for _, worker := range t.Workers {
			old := slices.ContainsFunc(before[i].Workers, func(o Worker) bool { return o.Slot == worker.Slot })
			if !old && slices.Contains(t.Avoid, worker.Slot.Node) {
				w.t.Fatalf("%s has a new worker on %s", t.ID, worker.Slot.Node)
			}
		}
	}
}

func labelsHold(w *world) {
	for _, n := range w.cluster.Nodes {
		for _, t := range w.tenants()[n.ID] {
			if !n.hasLabels(&t) {
				w.t.Fatalf("%s is on %s", t.ID, n.ID)
			}
		}
	}
}

// exclusive checks that each group with a limit has its nodes to itself, and no more of them than that.
func exclusive(w *world, limits map[string]int, group func(Topology) string) {
	nodes := map[string]int{}
	for node, tenants := range w.tenants() {
		for _, t := range tenants {
			if g, first := group(t), group(tenants[0]); g != first && limits[g]+limits[first] > 0 {
				w.t.Fatalf("%s and %s share %s", g, first, node)
			}
		}
		g := group(tenants[0])
		nodes[g]++
		if limits[g] > 0 && nodes[g] > limits[g] {
			w.t.Fatalf("%s has over %d nodes", g, limits[g])
		}
	}
}

func quotasHold(w *world)     { exclusive(w, quotas, func(t Topology) string { return t.Owner }) }
func isolationHolds(w *world) { exclusive(w, isolated, func(t Topology) string { return t.ID }) }

func capacityHolds(w *world) {
	used := map[string]topology.Resources{}
	for _, t := range w.topologies {
		for e, slot := range slotsOf(t) {
			need, sum := t.Spec.Needs(t.Executors[e].Component), used[slot.Node]
			used[slot.Node] = topology.Resources{CPU: sum.CPU + need.CPU, Memory: sum.Memory + need.Memory}
		}
	}
	for _, n := range w.cluster.Nodes {
		if used[n.ID].CPU > n.Capacity.CPU+1e-9 || used[n.ID].Memory > n.Capacity.Memory {
			w.t.Fatalf("%s has %+v of %+v in use", n.ID, used[n.ID], n.Capacity)
		}
	}
}

func TestDefaultSpreadsEveryComponentEvenlyAndRepairsOnlyWhatWasLost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{t: t}
		w.use("default", "")
		nodes := rapid.IntRange(2, 6).Draw(t, "nodes")
		for i := range nodes {
			w.cluster.Nodes = append(w.cluster.Nodes, Node{ID: fmt.Sprint(i), Slots: 40})
		}
		for i := range rapid.IntRange(1, 4).Draw(t, "topologies") {
			spec := drawSpec(t, fmt.Sprint(i))
			spec.Config.NodeLabels = nil
			w.submit("", spec)
		}
		w.schedule()
		even := func(what string, n int, count func(i int) int) {
			var counts []int
			for i := range n {
				counts = append(counts, count(i))
			}
			if slices.Max(counts) > slices.Min(counts)+1 {
				t.Fatalf("%s: %v in %v", what, counts, w.topologies)
			}
		}
		even("workers by node", nodes, func(i int) int { return len(w.tenants()[fmt.Sprint(i)]) })
		for _, top := range w.topologies {
			even("executors by worker", len(top.Workers), func(i int) int { return len(top.Workers[i].Executors) })
			census := newGraph(&top).countByComponent(top.Workers)
			for c := range census[0] {
				even("a component by worker", len(top.Workers), func(i int) int { return census[i][c] })
			}
		}
		w.lose("0")
		if w.schedule() > 0 {
			t.Fatal("an executor that was not lost has moved")
		}
	})
}
