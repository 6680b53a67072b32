package main

import (
	"time"

	"github.com/galestream/gale/topology"
)

const slots = 5

// window counts each word over the last few ticks.
type window struct {
	counts map[string][slots]int
	slot   int
}

func openWindow(topology.Task) (topology.Bolt, error) {
	return &window{counts: map[string][slots]int{}}, nil
}

func (w *window) Execute(in topology.Tuple, _ topology.Output) error {
	word := in.String("word")
	counts := w.counts[word]
	counts[w.slot]++
	w.counts[word] = counts
	return nil
}

// Tick emits every total and then drops the oldest slot. A word's last total is 0.
func (w *window) Tick(_ time.Time, out topology.Output) error {
	w.slot = (w.slot + 1) % slots
	for word, counts := range w.counts {
		total := 0
		for _, n := range counts {
			total += n
		}
		out.Emit(word, total)
		counts[w.slot] = 0
		if w.counts[word] = counts; total == 0 {
			delete(w.counts, word)
		}
	}
	return nil
}

// Finish is one last tick, for what came after the timer's.
func (w *window) Finish(out topology.Output) error { return w.Tick(time.Time{}, out) }
