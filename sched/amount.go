package sched

import (
	"fmt"
	"math"

	"github.com/galestream/gale/topology"
)

// amount is topology.Resources in whole numbers, which add up exactly.
type amount struct{ millicores, bytes int64 }

func amountOf(r topology.Resources) amount {
	return amount{int64(math.Round(r.CPU * 1000)), int64(r.Memory)}
}

func (a amount) plus(o amount) amount  { return amount{a.millicores + o.millicores, a.bytes + o.bytes} }
func (a amount) minus(o amount) amount { return amount{a.millicores - o.millicores, a.bytes - o.bytes} }
func (a amount) within(o amount) bool  { return a.millicores <= o.millicores && a.bytes <= o.bytes }

func (a amount) atLeast(o amount) amount {
	return amount{max(a.millicores, o.millicores), max(a.bytes, o.bytes)}
}

// shareOf is a's dominant share of o: the larger of its fraction of the CPU and its fraction of the memory.
func (a amount) shareOf(o amount) float64 {
	return max(float64(a.millicores)/float64(max(o.millicores, 1)), float64(a.bytes)/float64(max(o.bytes, 1)))
}

func (a amount) String() string {
	return fmt.Sprintf("%g cores and %v", float64(a.millicores)/1000, topology.Size(a.bytes))
}
