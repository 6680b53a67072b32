package main

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/topology"
)

const topN = 3

type entry struct {
	Word  string
	Count int64
}

func top(entries []entry) []entry {
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Word, b.Word)) })
	return entries[:min(len(entries), topN)]
}

// ranker emits the top of its task's share of the words, so that the one merger has little to do.
type ranker map[string]entry

func openRanker(topology.Task) (topology.Bolt, error) { return ranker{}, nil }

func (r ranker) Execute(in topology.Tuple, _ topology.Output) error {
	e := entry{in.String("word"), in.Int("count")}
	if r[e.Word] = e; e.Count == 0 {
		delete(r, e.Word)
	}
	return nil
}

func (r ranker) Tick(_ time.Time, out topology.Output) error { return r.Finish(out) }

func (r ranker) Finish(out topology.Output) error {
	out.Emit(top(slices.Collect(maps.Values(r))))
	return nil
}

// merger keeps the latest ranking of each ranker task, and emits the top of them all.
type merger map[int][]entry

func openMerger(topology.Task) (topology.Bolt, error) { return merger{}, nil }

func (m merger) Execute(in topology.Tuple, _ topology.Output) error {
	var ranking []entry
	err := in.Decode("top", &ranking)
	m[in.SourceTask()] = ranking
	return err
}

func (m merger) Tick(_ time.Time, out topology.Output) error { return m.Finish(out) }

func (m merger) Finish(out topology.Output) error {
	var all []entry
	for _, ranking := range m {
		all = append(all, ranking...)
	}
	out.Emit(top(all))
	return nil
}
