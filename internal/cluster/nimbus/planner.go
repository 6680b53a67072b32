package nimbus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/sched"
)

// scheduleLimit is how long a scheduler has for one call.
const scheduleLimit = 5 * time.Second

// Planner calls schedulers, which may be users' code, defensively. It gives them a copy of the snapshot, recovers from their
// panics, stops waiting for them, and checks their plans.
type Planner struct {
	registry sched.Registry
	limit    time.Duration
	// turn holds a token while nobody is using the fields below.
	turn chan struct{}

	chosen    fsm.SchedulerChoice
	scheduler sched.Scheduler
	// hung has, for each scheduler, the call that was given up on. A goroutine cannot be killed, so
	// that scheduler gets no other call until it returns.
	hung map[string]abandoned
}

type abandoned struct {
	returned <-chan struct{}
	deadline time.Time
}

// NewPlanner returns a Planner for the schedulers in a registry.
func NewPlanner(registry sched.Registry) *Planner {
	p := &Planner{registry: registry, limit: scheduleLimit, turn: make(chan struct{}, 1), hung: map[string]abandoned{}}
	p.turn <- struct{}{}
	return p
}

// Names lists the schedulers.
func (p *Planner) Names() []string { return slices.Sorted(maps.Keys(p.registry)) }

// NameOf is the name of the scheduler that a choice means.
func NameOf(choice fsm.SchedulerChoice) string { return cmp.Or(choice.Name, sched.DefaultName) }

// Check says why a scheduler cannot be chosen.
func (p *Planner) Check(ctx context.Context, choice fsm.SchedulerChoice) error {
	return p.call(ctx, choice, func(sched.Scheduler) error { return nil })
}

// schedule returns a valid plan, which shares no memory with the scheduler.
func (p *Planner) schedule(ctx context.Context, choice fsm.SchedulerChoice, topologies []sched.Topology, cluster sched.Cluster) (sched.Plan, error) {
	plan := sched.Plan{}
	err := p.call(ctx, choice, func(s sched.Scheduler) error {
		for id, a := range s.Schedule(cloneSnapshot(topologies, cluster)) {
			plan[id] = sched.Assignment{Workers: cloneWorkers(a.Workers), Reason: fmt.Sprintf("%.1000s", strings.ToValidUTF8(a.Reason, ""))}
		}
		if err := sched.Check(plan, topologies, cluster); err != nil {
			return fmt.Errorf("made a plan that is not valid: %w", err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return plan, nil
}

func (p *Planner) call(ctx context.Context, choice fsm.SchedulerChoice, use func(sched.Scheduler) error) error {
	select {
	case <-p.turn:
		defer func() { p.turn <- struct{}{} }()
	case <-ctx.Done():
		return ctx.Err()
	}
	name := NameOf(choice)
	if p.registry[name] == nil {
		return fmt.Errorf("this gale has no scheduler called %.80q; it has %s", name, strings.Join(p.Names(), ", "))
	}
	tooSlow := fmt.Errorf("the scheduler %s has not returned within %v", name, p.limit)
	// await puts the call on record if it gives up on it.
	await := func(call abandoned) error {
		p.hung[name] = call
		select {
		case <-call.returned:
		case <-time.After(max(time.Until(call.deadline), time.Millisecond)):
			return tooSlow
		case <-ctx.Done():
			return ctx.Err()
		}
		delete(p.hung, name)
		return nil
	}
	if earlier, waiting := p.hung[name]; waiting {
		if err := await(earlier); err != nil {
			return err
		}
	}
	// After any failure the instance is dropped, as its state may be broken.
	scheduler, returned := p.scheduler, make(chan struct{})
	p.scheduler = nil
	if !reflect.DeepEqual(choice, p.chosen) {
		scheduler = nil
	}
	err := errors.New("ended its goroutine")
	go func() {
		defer close(returned)
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panicked: %.500v, at %s", fmt.Sprint(cause), panicSite(debug.Stack()))
			}
		}()
		if scheduler == nil {
			scheduler = p.registry[name]()
			if refusal := scheduler.Prepare([]byte(cmp.Or(string(choice.Config), "{}"))); refusal != nil {
				err = fmt.Errorf("refuses its settings: %w", refusal)
				return
			}
		}
		err = use(scheduler)
	}()
	if err := await(abandoned{returned, time.Now().Add(p.limit)}); err != nil {
		return err
	}
	if err != nil {
		return fmt.Errorf("the scheduler %s %w", name, err)
	}
	p.chosen, p.scheduler = choice, scheduler
	return nil
}

// panicSite returns the file and line of the first frame below a panic that is not the runtime's. A
// whole stack would differ from one try to the next, and each new text is a Raft entry.
func panicSite(stack []byte) string {
	_, below, _ := strings.Cut(string(stack), "\npanic(")
	for line := range strings.Lines(below) {
		if line[0] == '\t' && !strings.Contains(line, "runtime/") {
			site, _, _ := strings.Cut(strings.TrimSpace(line), " +0x")
			return site
		}
	}
	return "an unknown place"
}

func cloneSnapshot(topologies []sched.Topology, cluster sched.Cluster) ([]sched.Topology, sched.Cluster) {
	topologies, cluster.Nodes = slices.Clone(topologies), slices.Clone(cluster.Nodes)
	for i := range topologies {
		t := &topologies[i]
		t.Spec, t.Executors, t.Workers = t.Spec.Clone(), slices.Clone(t.Executors), cloneWorkers(t.Workers)
		t.Avoid = slices.Clone(t.Avoid)
	}
	for i := range cluster.Nodes {
		n := &cluster.Nodes[i]
		n.Busy, n.Labels = slices.Clone(n.Busy), maps.Clone(n.Labels)
	}
	return topologies, cluster
}

// cloneWorkers also sorts their executors, so that the order is never taken for a change.
func cloneWorkers(workers []sched.Worker) []sched.Worker {
	workers = slices.Clone(workers)
	for i := range workers {
		workers[i].Executors = slices.Sorted(slices.Values(workers[i].Executors))
	}
	return workers
}
