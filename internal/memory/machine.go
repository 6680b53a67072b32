// Package memory knows how much memory a process may have, and keeps the garbage collector from wasting it.
package memory

import (
	"cmp"
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// OfMachine returns the bytes of memory that the machine has, or that this process's cgroup has if that is less.
func OfMachine() int64 {
	total, _ := memlimit.FromSystem() // it fails on no system that Gale is built for
	if limit, err := memlimit.FromCgroup(); err == nil {
		total = min(total, limit)
	}
	return int64(total)
}

// Usable returns how much of its share this process can use: no more than the machine has, or than its GOMEMLIMIT.
// A share of 0 has no bound.
func Usable(share int64) int64 {
	return min(cmp.Or(share, math.MaxInt64), OfMachine(), debug.SetMemoryLimit(-1))
}
