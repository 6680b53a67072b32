package topology

import (
	"cmp"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
)

// Resources is an amount of CPU and memory.
type Resources struct {
	// CPU is in cores.
	CPU    float64 `json:"cpu,omitempty"`
	Memory Size    `json:"memory,omitempty"`
}

// What an executor is assumed to need if it requests nothing.
const (
	DefaultCPU         = 0.1
	DefaultMemory Size = 64 << 20
)

const (
	minCPU, maxCPU       = 0.001, 1024
	minMemory, maxMemory = Size(1 << 20), Size(1 << 44)
)

// Needs returns what one executor of a component needs, with the defaults filled in. Ackers need the defaults.
func (s *Spec) Needs(component string) Resources {
	var r Resources
	if c := s.Component(component); c != nil {
		r = c.Requests
	}
	return Resources{cmp.Or(r.CPU, DefaultCPU), cmp.Or(r.Memory, DefaultMemory)}
}

// NeedsOf returns what some of the spec's executors, given by id, need together.
func (s *Spec) NeedsOf(executors []int) (sum Resources) {
	all := s.Executors()
	for _, id := range executors {
		need := s.Needs(all[id].Component)
		sum.CPU += need.CPU
		sum.Memory += need.Memory
	}
	sum.CPU = math.Round(sum.CPU/minCPU) / (1 / minCPU)
	return sum
}

// MemoryLimit is the Go memory limit of a worker with some executors: what they need together, or 0 for
// no limit if none of them requests memory. It leaves room for a StateMemory that is set.
func (s *Spec) MemoryLimit(executors []int) Size {
	all := s.Executors()
	for _, id := range executors {
		if c := s.Component(all[id].Component); c != nil && c.Requests.Memory > 0 {
			return max(s.NeedsOf(executors).Memory, 2*s.Config.StateMemory)
		}
	}
	return 0
}

func (r Resources) check(path string) error {
	if r.CPU != 0 && !(r.CPU >= minCPU && r.CPU <= maxCPU) {
		return faultf(path+".cpu", "%v is out of range; it must be from %v to %v cores", r.CPU, minCPU, maxCPU)
	}
	return r.Memory.check(path + ".memory")
}

// Size is a number of bytes that is written as text, such as "256MiB".
type Size int64

// check allows 0, which is a setting that is left out.
func (s Size) check(path string) error {
	if s != 0 && (s < minMemory || s > maxMemory) {
		return faultf(path, "%v is out of range; it must be from %v to %v, written with its unit", s, minMemory, maxMemory)
	}
	return nil
}

// String rounds the size for a person to read.
func (s Size) String() string { return humanize.IBytes(uint64(max(s, 0))) }

// MarshalText implements encoding.TextMarshaler. Unlike String, it does not round.
func (s Size) MarshalText() ([]byte, error) {
	if s%(1<<20) == 0 {
		return fmt.Appendf(nil, "%dMiB", s>>20), nil
	}
	return fmt.Appendf(nil, "%dB", int64(s)), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > math.MaxInt64 {
		return fmt.Errorf("%.40q is not a size; write a number and a unit, such as 256MiB or 2GiB", text)
	}
	*s = Size(n)
	return nil
}
