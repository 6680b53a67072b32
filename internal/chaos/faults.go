package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"syscall"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/backoff"
)

const (
	// lookBack covers the records that were in flight when a fault struck.
	lookBack = 100 * time.Millisecond
	// leastFault is how long a fault lasts if nothing suffers from it.
	leastFault = 300 * time.Millisecond
	// unattended is how long a daemon stays dead: longer than the nimbus waits before it looks at its workers.
	unattended = 2 * time.Second
	// writeLimit is how long one try at a write may take, so that a node which still waits for the old leader is passed over.
	writeLimit = 250 * time.Millisecond
)

// fault is one thing that goes wrong.
type fault struct {
	label, description string
	strike             func() error
	// mend undoes it, once the cluster has recovered without its help.
	mend func() error
	// answered, if set, says what the cluster has yet to do about it before it is mended.
	answered func(context.Context) error
	// lasts is the least time before that.
	lasts time.Duration
	// out lists the nodes that cannot take a write meanwhile.
	out []*loopback.Node
	// victims are the pids of the only workers that may be replaced, and spares is how many of them must not be.
	victims []int
	spares  int
	// minority is a node that runs, but must commit nothing.
	minority *loopback.Node
}

// staged are the faults that have to call the cluster to prepare or to strike.
var staged = map[string]func(*run, context.Context, scene) (fault, error){
	linkKind:       (*run).cutLink,
	leaderLinkKind: (*run).cutFromLeader,
	resumeKind:     (*run).killAndResume,
	updateKind:     (*run).update,
	replayKind:     (*run).replay,
}

var kinds = map[string]func(*run, scene) fault{
	"leader":    (*run).killLeader,
	"daemons":   (*run).killDaemons,
	"worker":    (*run).killWorker,
	"node":      (*run).killNode,
	"freeze":    (*run).freeze,
	"partition": (*run).partition,
}

const rebalanceKind = "rebalance"

// Kinds lists the kinds of fault that any run can have.
func Kinds() []string {
	return slices.Concat(slices.Sorted(maps.Keys(kinds)), slices.Sorted(maps.Keys(staged)))
}

// cutsLink reports whether a kind of fault cuts one link, for which it needs two workers.
func cutsLink(kind string) bool { return kind == linkKind || kind == leaderLinkKind }

// ExactKinds lists those that only an exactly-once run can.
func ExactKinds() []string {
	all := []string{rebalanceKind}
	for _, m := range slices.Sorted(maps.Keys(moments)) {
		all = append(all, string(m))
	}
	return all
}

func (r *run) choose(ctx context.Context, kind string, s scene) (fault, error) {
	switch {
	case kinds[kind] != nil:
		return kinds[kind](r, s), nil
	case staged[kind] != nil:
		return staged[kind](r, ctx, s)
	case kind == rebalanceKind:
		return r.rebalanceFault(ctx, s), nil
	}
	return r.aim(ctx, moment(kind), s)
}

func (r *run) pickWorker(s scene) types.Worker {
	if s.target != nil {
		return *s.target
	}
	return s.workers[r.random.IntN(len(s.workers))]
}

func (r *run) killLeader(s scene) fault {
	return killDaemons("leader", "kill -9 the daemon of the leader, "+s.leader.Name, s.leader)
}

func (r *run) killDaemons(scene) fault {
	return killDaemons("daemons", "kill -9 every daemon", r.cluster.Nodes...)
}

func killDaemons(label, description string, nodes ...*loopback.Node) fault {
	each := func(do func(*loopback.Node) error) func() error {
		return func() (err error) {
			for _, n := range nodes {
				err = errors.Join(err, do(n))
			}
			return err
		}
	}
	return fault{
		label: label, description: description, out: nodes, lasts: unattended,
		strike: each(func(n *loopback.Node) error { n.Kill(); return nil }), mend: each((*loopback.Node).Start),
	}
}

// signal returns what sends a signal to the workers of a node that are among pids, or to all with none.
// They are looked up afresh, so a pid that has passed to a stranger is never hit.
func signal(n *loopback.Node, sig syscall.Signal, pids ...int) func() error {
	return func() error {
		for pid := range n.Workers() {
			if len(pids) == 0 || slices.Contains(pids, pid) {
				_ = syscall.Kill(pid, sig) // it fails only if the process has gone
			}
		}
		return nil
	}
}

func (r *run) killWorker(s scene) fault {
	w := r.pickWorker(s)
	return fault{
		label: "worker", description: fmt.Sprintf("kill -9 the worker with pid %d on %s", w.PID, w.Node), victims: []int{w.PID},
		strike: signal(r.cluster.Named(w.Node), syscall.SIGKILL, w.PID),
	}
}

// onNode starts a fault that takes out a whole node, which is the leader as often as not.
func (r *run) onNode(s scene, label, description string) (fault, *loopback.Node) {
	followers := slices.DeleteFunc(slices.Clone(r.cluster.Nodes), func(n *loopback.Node) bool { return n == s.leader })
	n, role := followers[r.random.IntN(len(followers))], "follower"
	if r.random.IntN(2) == 0 {
		n = s.leader
	}
	if s.target != nil {
		n = r.cluster.Named(s.target.Node)
	}
	if n == s.leader {
		role = "leader"
	}
	f := fault{label: label + " (" + role + ")", description: fmt.Sprintf(description, n.Name, role), out: []*loopback.Node{n}}
	for _, w := range s.workers {
		if w.Node == n.Name {
			f.victims = append(f.victims, w.PID)
		}
	}
	return f, n
}

func (r *run) killNode(s scene) fault {
	f, n := r.onNode(s, "node", "kill -9 %s, a %s, with its workers")
	f.strike, f.mend = func() error { n.Kill(); return signal(n, syscall.SIGKILL)() }, n.Start
	return f
}

func (r *run) freeze(s scene) fault {
	if r.random.IntN(3) == 0 {
		w := r.pickWorker(s)
		return fault{
			label: "freeze (worker)", description: fmt.Sprintf("SIGSTOP the worker with pid %d on %s", w.PID, w.Node), victims: []int{w.PID},
			strike: signal(r.cluster.Named(w.Node), syscall.SIGSTOP, w.PID), mend: signal(r.cluster.Named(w.Node), syscall.SIGCONT, w.PID),
		}
	}
	f, n := r.onNode(s, "freeze", "SIGSTOP %s, a %s, with its workers")
	whole := func(sig syscall.Signal) func() error {
		return func() error { n.Signal(sig); return signal(n, sig)() }
	}
	f.strike, f.mend = whole(syscall.SIGSTOP), whole(syscall.SIGCONT)
	return f
}

func (r *run) partition(s scene) fault {
	f, n := r.onNode(s, "partition", "cut off %s, a %s, with its workers")
	f.strike, f.mend, f.minority = func() error { return r.cluster.Partition(n) }, func() error { return r.cluster.Partition() }, n
	return f
}

// inject strikes, waits for the cluster to recover by itself, mends the fault, and checks the rules.
func (r *run) inject(ctx context.Context, f fault, before scene) error {
	r.say("%s", f.description)
	struck := time.Now()
	if err := f.strike(); err != nil {
		return fmt.Errorf("%s: %w", f.description, err)
	}
	var recovery Recovery
	var err error
	survivors := len(f.out) < len(r.cluster.Nodes)
	if survivors {
		err = r.awaitWrite(ctx, f.out)
		recovery.Writes = time.Since(struck)
	}
	if err == nil && f.minority != nil {
		err = r.checkMinority(ctx, f)
	}
	// With no leader no checkpoint commits, so nothing comes into view until the fault is mended.
	stalls := r.ExactlyOnce && !survivors
	if stalls {
		backoff.Sleep(ctx, f.lasts)
	} else if err == nil {
		err = r.awaitRecords(ctx, struck.Add(max(f.lasts, leastFault)))
	}
	if err == nil && f.answered != nil {
		err = r.await(ctx, f.answered)
	}
	// What fell due during the recovery must get through too, while the fault lasts.
	recovered := time.Now()
	if err == nil && !stalls {
		err = r.awaitRecords(ctx, recovered)
	}
	if f.mend != nil {
		err = errors.Join(err, f.mend())
	}
	if mended := time.Now(); err == nil && !survivors {
		err = r.awaitWrite(ctx, nil)
		recovery.Writes = time.Since(mended)
	}
	if err == nil && stalls {
		err = r.awaitRecords(ctx, recovered)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.description, err)
	}
	recovery.Records = r.audit.longestDelay(struck.Add(-lookBack), recovered)
	r.verdict.Recoveries[f.label] = append(r.verdict.Recoveries[f.label], recovery)
	r.say("  recovered: records were held up %.2fs at most, and writes %.2fs", recovery.Records.Seconds(), recovery.Writes.Seconds())
	return r.checkSurvivors(ctx, f, before)
}

// awaitWrite commits a change that changes nothing, through each node that is not out in turn.
func (r *run) awaitWrite(ctx context.Context, out []*loopback.Node) error {
	tries := 0
	return r.await(ctx, func(ctx context.Context) error {
		for tries++; slices.Contains(out, r.cluster.Nodes[tries%tasks]); {
			tries++
		}
		ctx, cancel := context.WithTimeout(ctx, writeLimit*time.Duration(1+tries/8))
		defer cancel()
		if _, err := r.direct[tries%tasks].Activate(ctx, topologyName); err != nil {
			return fmt.Errorf("the majority takes no write: %w", err)
		}
		return nil
	})
}

// checkMinority runs once the majority has committed without the node.
func (r *run) checkMinority(ctx context.Context, f fault) error {
	i := slices.Index(r.cluster.Nodes, f.minority)
	_, err := r.direct[i].Activate(ctx, topologyName)
	if refusal := new(client.Error); !errors.As(err, &refusal) || refusal.Status != http.StatusServiceUnavailable {
		return errors.Join(fmt.Errorf("%s, in the minority, did not answer a write with 503", f.minority.Name), err)
	}
	return nil
}

func (r *run) checkSurvivors(ctx context.Context, f fault, before scene) error {
	after, err := r.awaitOwners(ctx)
	if err != nil {
		return fmt.Errorf("%s, once mended: %w", f.description, err)
	}
	spared := slices.DeleteFunc(pids(after.Workers), func(pid int) bool { return !slices.Contains(f.victims, pid) })
	if len(spared) < f.spares {
		r.broke(fmt.Errorf("%s: the workers at both ends were replaced", f.description))
	}
	for _, w := range before.workers {
		if !slices.Contains(f.victims, w.PID) && !slices.Contains(pids(after.Workers), w.PID) {
			r.broke(fmt.Errorf("%s: the healthy worker with pid %d on %s was replaced", f.description, w.PID, w.Node))
		}
	}
	return nil
}
