package dataplane_test

import (
	"testing"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// owners returns, for each number, the tasks that got it.
func (c *tally) owners() map[int64][]int {
	owners := map[int64][]int{}
	for task, seen := range c.byTask {
		for n := range seen {
			owners[n] = append(owners[n], task)
		}
	}
	return owners
}

func TestGroupings(t *testing.T) {
	const n, tasks, keys = 3000, 5, 50
	b := topology.New("groupings")
	b.Workers = 3
	numbers(b, "numbers", n).Parallelism(2).Tasks(3)
	// Each sender gives the same key as another type.
	b.Bolt("keys", func(task topology.Task) (topology.Bolt, error) {
		direct := task.Tasks("direct")
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			n := in.Int("n")
			out.Emit("padding", []any{int8(n % keys), uint64(n % keys), float64(n % keys)}[task.Index()])
			out.Stream("hot").Emit(0)
			out.Stream("aimed").Direct(direct[n%tasks]).Emit(n)
			return nil
		}), nil
	}).Fields("padding", "n").Stream("hot", "n").Stream("aimed", "n").Parallelism(3).Shuffle("numbers")

	got := map[string]*tally{}
	sink := func(id string) *topology.BoltNode {
		got[id] = new(tally)
		return b.Bolt(id, got[id].open).Parallelism(3).Tasks(tasks)
	}
	for _, g := range []topology.Grouping{topology.Shuffle, topology.All, topology.Global, topology.None, topology.LocalOrShuffle} {
		sink(string(g)).Read(topology.Input{From: "numbers", Grouping: g})
	}
	sink("fields").ByFields("keys", "n")
	sink("partial").Read(topology.Input{From: "keys", Stream: "hot", Grouping: topology.PartialKey, Fields: []string{"n"}})
	sink("direct").Read(topology.Input{From: "keys", Stream: "aimed", Grouping: topology.Direct})
	sink("custom").Custom("numbers", "", func(in topology.Tuple, tasks int, chosen []int) []int {
		if n := int(in.Int("n")); n%2 == 0 {
			return append(chosen, n%tasks, (n+1)%tasks)
		}
		return chosen
	})
	r := run(t, b)

	if acked := r.metricsOf("numbers").Acked; acked != n {
		t.Errorf("%d trees were acked", acked)
	}
	for _, id := range []string{"shuffle", "global", "none", "local-or-shuffle", "direct"} {
		got[id].check(t, n, 1, 1)
	}
	got["all"].check(t, n, tasks, tasks)
	got["fields"].check(t, keys, n/keys, n/keys)
	for id, want := range map[string]int{"shuffle": tasks, "none": tasks, "fields": tasks, "global": 1, "partial": 2} {
		if len(got[id].byTask) != want {
			t.Errorf("%s reached %d tasks, not %d", id, len(got[id].byTask), want)
		}
	}
	for task, seen := range got["shuffle"].byTask {
		if len(seen) < n/tasks-2 || len(seen) > n/tasks+2 {
			t.Errorf("shuffle gave task %d %d tuples", task, len(seen))
		}
	}
	for task, seen := range got["partial"].byTask {
		if seen[0] < n/2-3 || seen[0] > n/2+3 {
			t.Errorf("partial key gave task %d %d tuples", task, seen[0])
		}
	}
	for key, owners := range got["fields"].owners() {
		if len(owners) != 1 {
			t.Errorf("key %d went to tasks %v", key, owners)
		}
	}
	for i := range int64(n) {
		if got["direct"].byTask[int(i%tasks)][i] != 1 || got["global"].byTask[0][i] != 1 {
			t.Fatalf("%d did not reach its task", i)
		}
		if custom := got["custom"].byTask; custom[int(i%tasks)][i]+custom[int((i+1)%tasks)][i] != 2*int(1-i%2) {
			t.Fatalf("the custom grouping misplaced %d", i)
		}
	}
}

func TestLocalOrShuffleStaysInTheWorkerIfItCan(t *testing.T) {
	// Round robin puts the spout in worker 1, near in workers 2, 3 and 1, and far in workers 2 and 3.
	b := topology.New("local")
	b.Workers = 3
	numbers(b, "numbers", 100)
	var near, far tally
	b.Bolt("near", near.open).Parallelism(3).Read(topology.Input{From: "numbers", Grouping: topology.LocalOrShuffle})
	b.Bolt("far", far.open).Parallelism(2).Read(topology.Input{From: "numbers", Grouping: topology.LocalOrShuffle})
	run(t, b)
	if len(near.byTask[2]) != 100 || len(far.byTask[0]) != 50 || len(far.byTask[1]) != 50 {
		t.Fatalf("near got %v and far %v", near.byTask, far.byTask)
	}
}

func TestAChannelKeepsItsOrderAndCarriesLargeTuples(t *testing.T) {
	const n = 20_000
	b := topology.New("order")
	b.Workers = 2
	numbers(b, "numbers", n)
	size := func(n int64) int {
		if n%5000 == 0 {
			return 7 << 20
		}
		return int(n % 300)
	}
	b.BoltFunc("pad", func(in topology.Tuple, out topology.Output) error {
		out.Emit(in.Field("n"), make([]byte, size(in.Int("n"))))
		return nil
	}).Fields("n", "padding").Shuffle("numbers")
	var next int64
	b.BoltFunc("check", func(in topology.Tuple, _ topology.Output) error {
		if in.Int("n") != next || len(in.Bytes("padding")) != size(next) || in.Source() != "pad" || in.SourceTask() != 2 {
			t.Errorf("got %d from %s, wanted %d", in.Int("n"), in.Source(), next)
		}
		next = in.Int("n") + 1
		return nil
	}).Shuffle("pad")
	if r := run(t, b); next != n || r.topology().Status() != fsm.Finished {
		t.Fatalf("got as far as %d", next)
	}
}
