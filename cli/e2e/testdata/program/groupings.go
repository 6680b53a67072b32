package main

import (
	"os"
	"time"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/topology"
)

// reading is a user's struct.
type reading struct {
	N      int64
	Sender int
	Taken  time.Time
	Parts  map[string][]float64
}

// groupings sends readings to a bolt for each grouping, and writes down which task and process got each.
func groupings(b *topology.Builder) {
	b.Spout("readings", openReadings).Fields("key", "reading").Stream("aimed", "key", "reading").Parallelism(3).Tasks(4)
	out := b.UseBolt("out", file.Bolt{Dir: topology.Path(*dir)})
	witness := func(grouping topology.Grouping) *topology.BoltNode {
		out.Shuffle(string(grouping))
		return b.Bolt(string(grouping), openWitness).Fields("bolt", "task", "pid", "key", "reading").Parallelism(3).Tasks(6)
	}
	witness(topology.Shuffle).Shuffle("readings")
	witness(topology.ByFields).ByFields("readings", "key")
	witness(topology.PartialKey).Read(topology.Input{From: "readings", Grouping: topology.PartialKey, Fields: []string{"key"}})
	witness(topology.All).All("readings")
	witness(topology.Global).Global("readings")
	witness(topology.None).Read(topology.Input{From: "readings", Grouping: topology.None})
	witness(topology.Direct).Read(topology.Input{From: "readings", Stream: "aimed", Grouping: topology.Direct})
	witness(topology.LocalOrShuffle).Read(topology.Input{From: "readings", Grouping: topology.LocalOrShuffle})
	witness(topology.Custom).Custom("readings", topology.DefaultStream, func(t topology.Tuple, tasks int, chosen []int) []int {
		key := int(t.Int("key"))
		return append(chosen, key%tasks, (key+1)%tasks)
	})
}

func openReadings(task topology.Task) (topology.Spout, error) {
	n, targets := int64(task.Index()), task.Tasks(string(topology.Direct))
	return topology.SpoutFunc(func(out topology.Output) error {
		if n >= *count {
			return topology.ErrEnd
		}
		// Key 0 is hot.
		key := max(0, n%75-37)
		r := reading{n, os.Getpid(), time.Unix(n, 0), map[string][]float64{"half": {float64(n) / 2}}}
		out.Emit(key, r)
		out.Stream("aimed").Direct(targets[int(n)%len(targets)]).Emit(key, r)
		n += int64(task.Count())
		return nil
	}), nil
}

func openWitness(task topology.Task) (topology.Bolt, error) {
	return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
		var r reading
		if err := in.Decode("reading", &r); err != nil {
			return err
		}
		out.Emit(task.Component(), task.Index(), os.Getpid(), in.Field("key"), r)
		return nil
	}), nil
}
