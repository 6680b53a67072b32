package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/backoff"
)

func (r *run) injectAll(ctx context.Context) error {
	var queue []string
	for n := 0; n < r.Count || r.Count == 0 && (n < len(r.Kinds) || time.Since(r.began) < r.Duration); n++ {
		if len(queue) == 0 {
			queue = slices.Clone(r.Kinds)
			r.random.Shuffle(len(queue), func(i, j int) { queue[i], queue[j] = queue[j], queue[i] })
		}
		if err := r.injectOne(ctx, queue[0]); err != nil {
			return err
		}
		queue = queue[1:]
	}
	return nil
}

func (r *run) injectOne(ctx context.Context, kind string) error {
	if cutsLink(kind) && r.size == 1 {
		resize := r.resize(ctx, nil)
		r.logf("%s, so that there is a link to cut", resize.description)
		if err := resize.inject(); err != nil {
			return err
		}
	}
	before, err := r.awaitSteadyState(ctx)
	if err != nil {
		return err
	}
	lastEvent, err := r.lastEvent(ctx)
	if err != nil {
		return err
	}
	f, err := r.choose(ctx, kind, before)
	if err != nil {
		return err
	}
	if err := r.injectAndRecover(ctx, f, before); err != nil || cutsLink(kind) {
		return err
	}
	return r.checkNoFalseCut(ctx, f, lastEvent)
}

// injectAndRecover injects a fault, waits for the cluster to recover while the fault lasts, heals it, and checks the
// invariants.
func (r *run) injectAndRecover(ctx context.Context, f fault, before snapshot) error {
	r.logf("%s", f.description)
	injected := time.Now()
	if err := f.inject(); err != nil {
		return fmt.Errorf("%s: %w", f.description, err)
	}
	var recovery Recovery
	var err error
	survivors := len(f.down) < len(r.cluster.Nodes)
	if survivors {
		err = r.awaitWrite(ctx, f.down)
		recovery.Writes = time.Since(injected)
	}
	if err == nil && f.minority != nil {
		err = r.checkMinority(ctx, f)
	}
	// With no leader no checkpoint commits, so no record becomes visible until the fault is healed.
	stalls := r.ExactlyOnce && !survivors
	if stalls {
		backoff.Sleep(ctx, f.minDuration)
	} else if err == nil {
		err = r.awaitRecords(ctx, injected.Add(max(f.minDuration, minFaultDuration)))
	}
	if err == nil && f.awaitReaction != nil {
		err = f.awaitReaction()
	}
	// Records that became due during the recovery must get through too, while the fault lasts.
	recovered := time.Now()
	if err == nil && !stalls {
		err = r.awaitRecords(ctx, recovered)
	}
	if f.heal != nil {
		err = errors.Join(err, f.heal())
	}
	if healed := time.Now(); err == nil && !survivors {
		err = r.awaitWrite(ctx, nil)
		recovery.Writes = time.Since(healed)
	}
	if err == nil && stalls {
		err = r.awaitRecords(ctx, recovered)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.description, err)
	}
	recovery.Records = r.audit.longestDelay(injected.Add(-inFlightWindow), recovered)
	r.verdict.Recoveries[f.label] = append(r.verdict.Recoveries[f.label], recovery)
	r.logf("  recovered: records were delayed by %.2fs at most, and writes by %.2fs", recovery.Records.Seconds(), recovery.Writes.Seconds())
	return r.checkSurvivors(ctx, f, before)
}

// awaitWrite waits until a write that changes nothing is committed. It tries each node that is not down in turn.
func (r *run) awaitWrite(ctx context.Context, down []*loopback.Node) error {
	tries := 0
	return r.await(ctx, func(ctx context.Context) error {
		for tries++; slices.Contains(down, r.cluster.Nodes[tries%tasks]); {
			tries++
		}
		ctx, cancel := context.WithTimeout(ctx, writeTimeout*time.Duration(1+tries/8))
		defer cancel()
		if _, err := r.direct[tries%tasks].Activate(ctx, topologyName); err != nil {
			return fmt.Errorf("the majority does not accept a write: %w", err)
		}
		return nil
	})
}

// checkMinority checks that a node which is cut off refuses a write. The majority must have committed one without it.
func (r *run) checkMinority(ctx context.Context, f fault) error {
	i := slices.Index(r.cluster.Nodes, f.minority)
	_, err := r.direct[i].Activate(ctx, topologyName)
	if apiErr := new(client.Error); !errors.As(err, &apiErr) || apiErr.Status != http.StatusServiceUnavailable {
		return errors.Join(fmt.Errorf("%s, in the minority, did not answer a write with 503", f.minority.Name), err)
	}
	return nil
}

func (r *run) checkSurvivors(ctx context.Context, f fault, before snapshot) error {
	after, err := r.awaitWorkers(ctx)
	if err != nil {
		return fmt.Errorf("%s, after it was healed: %w", f.description, err)
	}
	survivors := slices.DeleteFunc(pids(after.Workers), func(pid int) bool { return !slices.Contains(f.victims, pid) })
	if len(survivors) < f.minSurvivors {
		r.violation(fmt.Errorf("%s: the workers at both ends were replaced", f.description))
	}
	for _, w := range before.workers {
		if !slices.Contains(f.victims, w.PID) && !slices.Contains(pids(after.Workers), w.PID) {
			r.violation(fmt.Errorf("%s: the healthy worker with pid %d on %s was replaced", f.description, w.PID, w.Node))
		}
	}
	return nil
}
