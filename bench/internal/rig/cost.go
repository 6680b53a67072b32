package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
)

const (
	// JobTimeout bounds a finite run.
	JobTimeout = 15 * time.Minute
	// ticksPerSecond is the unit of CPU time in /proc.
	ticksPerSecond = 100
	sampleInterval = 20 * time.Millisecond
)

// Cost is what a finite run took. Times are in seconds, and memory in MiB.
type Cost struct {
	Wall, CPU float64
	// Peak is the sum of the processes' highest resident memory.
	Peak float64
	// Samples follow the resident memory through the run.
	Samples []Sample
}

// Sample is the resident memory at some time since the start.
type Sample struct{ At, Resident float64 }

func (c Cost) String() string {
	return fmt.Sprintf("%.2f s, %.2f CPU-s, %.0f MiB", c.Wall, c.CPU, c.Peak)
}

type usage struct{ cpu, resident, peak float64 }

// CPUSeconds reads the text of a process's stat file.
func CPUSeconds(stat string) (float64, error) {
	var user, system float64
	afterName := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	_, err := fmt.Sscan(strings.Join(afterName[11:], " "), &user, &system)
	return (user + system) / ticksPerSecond, err
}

// usageOf fails once the process has ended. It does not use the peak that wait reports, which includes the parent's.
func usageOf(pid int) (u usage, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return u, err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return u, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscanf(rest, "%f kB\nVmRSS: %f", &u.peak, &u.resident); err != nil {
		return u, err
	}
	u.peak, u.resident = u.peak/1024, u.resident/1024
	u.cpu, err = CPUSeconds(string(stat))
	return u, err
}

// meter samples processes through Linux's /proc.
type meter struct {
	start time.Time

	mu      sync.Mutex
	latest  map[int]usage
	samples []Sample
}

func (m *meter) add(pid int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, ok := m.latest[pid]; !ok {
		m.latest[pid] = usage{}
	}
}

func (m *meter) sample() {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := Sample{At: time.Since(m.start).Seconds()}
	for pid := range m.latest {
		if u, err := usageOf(pid); err == nil {
			m.latest[pid] = u
			s.Resident += u.resident
		}
	}
	m.samples = append(m.samples, s)
}

// Measure returns the cost of run, in the processes that are running already and in those that run passes to started.
func Measure(ctx context.Context, running []int, run func(ctx context.Context, started func(pid int)) error) (Cost, error) {
	debug.FreeOSMemory() // so that this process is quiet meanwhile
	m := &meter{latest: map[int]usage{}}
	var c Cost
	for _, pid := range running {
		const resetPeak = "5"
		if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte(resetPeak), 0); err != nil {
			return c, err
		}
		u, err := usageOf(pid)
		if err != nil {
			return c, err
		}
		m.latest[pid] = u
		c.CPU -= u.cpu
	}
	ctx, cancel := context.WithTimeout(ctx, JobTimeout)
	defer cancel()
	m.start = time.Now()
	done := make(chan error, 1)
	go func() { done <- run(ctx, m.add) }()
	for tick := time.Tick(sampleInterval); ; {
		select {
		case <-tick:
			m.sample()
		case err := <-done:
			c.Wall = time.Since(m.start).Seconds()
			m.sample()
			for _, u := range m.latest {
				c.CPU += u.cpu
				c.Peak += u.peak
			}
			c.Samples = m.samples
			return c, err
		}
	}
}

// RunLocal measures `gale run` on a spec whose paths start at dir.
func RunLocal(ctx context.Context, gale, dir, spec string) (Cost, error) {
	path := filepath.Join(dir, "job.yaml")
	if err := os.WriteFile(path, []byte(spec), 0o600); err != nil {
		return Cost{}, err
	}
	log, err := os.Create(filepath.Join(dir, "job.log"))
	if err != nil {
		return Cost{}, err
	}
	defer log.Close()
	cmd := exec.CommandContext(ctx, gale, "run", path)
	cmd.Dir = dir
	return RunCommand(ctx, cmd, log, nil)
}

// RunCommand measures a process from its start to its exit. It prints to log. If there is a drive, that is called
// meanwhile, and the process is then interrupted.
func RunCommand(ctx context.Context, cmd *exec.Cmd, log *os.File, drive func(context.Context) error) (Cost, error) {
	return Measure(ctx, nil, func(ctx context.Context, started func(int)) (err error) {
		cmd.Stdout, cmd.Stderr = log, log
		if err := cmd.Start(); err != nil {
			return err
		}
		started(cmd.Process.Pid)
		defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })() // it fails only if the process is gone
		running, exited := context.WithCancel(ctx)
		waited := make(chan error, 1)
		go func() {
			waited <- cmd.Wait()
			exited()
		}()
		if drive != nil {
			err = errors.Join(drive(running), cmd.Process.Signal(os.Interrupt))
		}
		if err := errors.Join(err, <-waited); err != nil {
			printed, _ := os.ReadFile(log.Name())
			return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, Tail(printed))
		}
		return nil
	})
}

// Awaiter is like Await, and adds the topology's workers to what is measured.
type Awaiter func(name string, done func(types.Topology) bool) error

// MeasureCluster returns the cost of run, in a cluster's nodes and in the workers that run waits for.
func MeasureCluster(ctx context.Context, c *loopback.Cluster, run func(context.Context, Awaiter) error) (Cost, error) {
	var nodes []int
	for _, node := range c.Nodes {
		nodes = append(nodes, node.PID())
	}
	return Measure(ctx, nodes, func(ctx context.Context, started func(int)) error {
		return run(ctx, func(name string, done func(types.Topology) bool) error {
			_, err := Await(ctx, c.Client, name, func(t types.Topology) bool {
				for _, w := range t.Workers {
					started(w.PID)
				}
				return done(t)
			})
			return err
		})
	})
}

// Tail returns the end of a log.
func Tail(log []byte) []byte { return log[max(0, len(log)-3000):] }
