// Package route implements the groupings that pick one task for each tuple.
package route

import (
	"math/rand/v2"
	"slices"

	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
	"golang.org/x/sys/cpu"
)

type method uint8

const (
	inTurn method = iota
	byKey
	byPartialKey
	atRandom
)

// Picker is one sending executor's state for one subscription. Tasks are numbered from 0.
type Picker struct {
	_      cpu.CacheLinePad
	method method
	tasks  int

	// turns lists the tasks that take turns, and turn is the index of the last to have one.
	turns      []int
	turn       int
	random     *rand.Rand
	localFirst bool
	// overflow has the tasks that Skip tries if those in turns are busy, and spare is the index of the last that it chose.
	overflow []int
	spare    int

	// key holds the positions of the key's fields. whole says that the key is the only field.
	key     []int
	whole   bool
	scratch []byte
	sent    []uint64
	_       cpu.CacheLinePad
}

// New returns the Picker for an input, given its stream's fields. It returns nil for the groupings
// that do not pick one task: All, Direct and Custom.
func New(in topology.Input, fields []string, tasks int, seed uint64) *Picker {
	p := &Picker{random: rand.New(rand.NewPCG(seed, 0)), tasks: tasks, scratch: make([]byte, 0, 64)}
	switch in.Grouping {
	case topology.Shuffle, topology.LocalOrShuffle:
		p.turns, p.localFirst = p.random.Perm(tasks), in.Grouping == topology.LocalOrShuffle
	case topology.Global:
		p.turns = []int{0}
	case topology.None:
		p.method = atRandom
	case topology.ByFields:
		p.method = byKey
	case topology.PartialKey:
		p.method, p.sent = byPartialKey, make([]uint64, tasks)
	default:
		return nil
	}
	for _, field := range in.Fields {
		p.key = append(p.key, slices.Index(fields, field))
	}
	p.whole = len(fields) == 1
	return p
}

// Locate tells the Picker which tasks are in the sender's worker.
func (p *Picker) Locate(isLocal func(task int) bool) {
	if !p.localFirst {
		return
	}
	p.turns = p.random.Perm(p.tasks)
	if slices.ContainsFunc(p.turns, isLocal) {
		p.turns = slices.DeleteFunc(p.turns, func(task int) bool { return !isLocal(task) })
	}
}

// ByWholeKey reports whether a tuple goes to the owner of its one value's key.
func (p *Picker) ByWholeKey() bool { return p != nil && p.method == byKey && p.whole }

// Free reports whether the sender may Skip a busy task.
func (p *Picker) Free() bool { return p.method == inTurn }

// Pair makes a shuffle keep to so many tasks, from the first on, unless Skip finds them busy.
func (p *Picker) Pair(first, count int) {
	p.turns, p.overflow = nil, nil
	for _, task := range p.random.Perm(p.tasks) {
		if task >= first && task < first+count {
			p.turns = append(p.turns, task)
		} else {
			p.overflow = append(p.overflow, task)
		}
	}
}

// Skip gives the last turn to the first of the next few tasks that is ready, if there is one.
func (p *Picker) Skip(few int, ready func(task int) bool) (task int, ok bool) {
	if task, ok := nextReady(p.turns, &p.turn, min(few, len(p.turns)-1), ready); ok {
		return task, true
	}
	return nextReady(p.overflow, &p.spare, min(few, len(p.overflow)), ready)
}

// nextReady tries the few tasks that follow the one at an index, and moves that to the first which is ready.
func nextReady(tasks []int, index *int, few int, ready func(task int) bool) (task int, ok bool) {
	at := *index
	for range few {
		at++
		if at >= len(tasks) {
			at = 0
		}
		if ready(tasks[at]) {
			*index = at
			return tasks[at], true
		}
	}
	return 0, false
}

// Pick returns the task for a tuple, given its encoded values.
func (p *Picker) Pick(values []byte) int {
	switch p.method {
	case byKey:
		return wire.Owner(p.hash(values), p.tasks)
	case inTurn:
		p.turn++
		if p.turn >= len(p.turns) {
			p.turn = 0
		}
		return p.turns[p.turn]
	case byPartialKey:
		return p.lessUsed(p.hash(values))
	}
	return p.random.IntN(p.tasks)
}

func (p *Picker) hash(values []byte) uint64 {
	key := p.scratch[:0]
	for _, position := range p.key {
		value, _ := wire.At(values, position)
		if len(p.key) == 1 && wire.IsShortString(value) {
			return wire.HashKey(value)
		}
		key = wire.AppendKey(key, value)
	}
	if cap(key) <= 4096 {
		p.scratch = key
	}
	return wire.HashKey(key)
}

// lessUsed picks between two tasks that depend on the key alone.
func (p *Picker) lessUsed(hash uint64) int {
	task := wire.Owner(hash, p.tasks)
	if p.tasks > 1 {
		if other := (task + 1 + int(hash>>33)%(p.tasks-1)) % p.tasks; p.sent[other] < p.sent[task] {
			task = other
		}
	}
	p.sent[task]++
	return task
}
