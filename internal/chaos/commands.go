package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/topology"
)

const (
	resumeKind    = "resume"
	updateKind    = "update"
	replayKind    = "replay"
	rebalanceKind = "rebalance"
)

// stopMode is how a kill or an update stops the workers.
type stopMode struct {
	name string
	// wait is nil to let them finish what is pending.
	wait *time.Duration
	// meanwhile is called once the command has been accepted.
	meanwhile func() error
}

func (r *run) pickStop(s snapshot) stopMode {
	nothing := func() error { return nil }
	return []stopMode{
		{"drained", nil, nothing},
		{"no wait", new(time.Duration), nothing},
		{"crash", nil, r.killWorker(s).inject},
	}[r.random.IntN(3)]
}

// killAndResume resumes with a new version half of the time.
func (r *run) killAndResume(ctx context.Context, s snapshot) (fault, error) {
	stop := r.pickStop(s)
	f := fault{label: resumeKind + " (" + stop.name + ")", description: "kill the topology (" + stop.name + "), and resume it", victims: pids(s.workers)}
	var spec []byte
	if r.random.IntN(2) == 0 {
		r.version++
		spec = r.spec()
		f.description += fmt.Sprint(" as version ", r.version)
	}
	f.inject = func() error {
		ctx, cancel := context.WithTimeout(ctx, r.Patience)
		defer cancel()
		if _, err := r.cluster.Client.Kill(ctx, topologyName, stop.wait); err != nil {
			return err
		}
		if err := stop.meanwhile(); err != nil {
			return err
		}
		if _, err := r.cluster.Client.Await(ctx, topologyName, func(t types.Topology) bool { return t.Ended() && !t.Draining }); err != nil {
			return fmt.Errorf("the killed topology has not stopped: %w", err)
		}
		resuming, err := r.cluster.Client.Resume(ctx, topologyName, spec, client.UpdateOptions{})
		if err != nil {
			return err
		}
		return r.cluster.Client.AwaitResume(ctx, resuming, nil)
	}
	return f, nil
}

func (r *run) update(ctx context.Context, s snapshot) (fault, error) {
	stop := r.pickStop(s)
	r.version++
	f := fault{label: updateKind + " (" + stop.name + ")", description: fmt.Sprintf("update the topology to version %d (%s)", r.version, stop.name), victims: pids(s.workers)}
	f.inject = func() error {
		ctx, cancel := context.WithTimeout(ctx, r.Patience)
		defer cancel()
		updating, err := r.cluster.Client.Update(ctx, topologyName, r.spec(), client.UpdateOptions{Wait: stop.wait})
		if err != nil {
			return err
		}
		if err := stop.meanwhile(); err != nil {
			return err
		}
		return r.cluster.Client.AwaitUpdate(ctx, updating, nil)
	}
	return f, nil
}

// A poisoned relay rejects one record in poisonEvery.
const poisonEvery = 97

var errPoisoned = topology.BadRecord(errors.New("this record is rejected on purpose, until the relay is fixed"))

func (r *run) poisonFile() string { return filepath.Join(r.Dir, "poison") }

// replay makes some records become dead letters, and returns the fault that replays them with one call.
func (r *run) replay(ctx context.Context, s snapshot) (fault, error) {
	letters, err := r.causeDeadLetters(ctx)
	f := fault{label: replayKind, description: fmt.Sprintf("replay %d dead letters", letters)}
	f.inject = func() error {
		_, err := r.cluster.Client.ReplayDeadLetters(ctx, topologyName)
		return err
	}
	f.awaitReaction = func() error {
		_, err := r.awaitStatus(ctx, checkNoDeadLetters)
		return err
	}
	if r.random.IntN(2) == 0 {
		crash := r.killWorker(s)
		f.label += " (crash)"
		f.description += ", and " + crash.description
		f.inject = both(f.inject, crash.inject)
		f.victims = crash.victims
	}
	return f, err
}

// causeDeadLetters returns once the relays accept every record again, and each record that they rejected is a dead letter.
func (r *run) causeDeadLetters(ctx context.Context) (letters int, err error) {
	if err := os.WriteFile(r.poisonFile(), nil, 0o600); err != nil {
		return 0, err
	}
	_, err = r.awaitStatus(ctx, func(t types.Topology) error {
		if t.DeadLetters < 3 {
			return errors.New("the rejected records have not become dead letters")
		}
		return nil
	})
	err = errors.Join(err, os.Remove(r.poisonFile()))
	if err != nil {
		return 0, err
	}
	fixedAt := time.Now().Add(inFlightWindow)
	t, err := r.awaitStatus(ctx, func(t types.Topology) error {
		if missing, _ := r.audit.countErrors(fixedAt); missing > int64(t.DeadLetters) {
			return fmt.Errorf("%d records have not reached the sink, but only %d are dead letters", missing, t.DeadLetters)
		}
		return nil
	})
	return t.DeadLetters, err
}

// sizes are the numbers of workers and tasks that rebalances go through, over and over.
var sizes = []int{1, 3, 2}

// resize returns the fault that rebalances to the next size. It may replace any of the workers.
func (r *run) resize(ctx context.Context, workers []types.Worker) fault {
	from, to := r.size, sizes[r.resizes%len(sizes)]
	r.size = to
	r.resizes++
	each := map[string]int{}
	for _, id := range scaled {
		each[id] = to
	}
	return fault{
		label: rebalanceKind, description: fmt.Sprintf("rebalance from %d to %d workers and tasks", from, to), victims: pids(workers),
		inject: func() error { return r.rebalance(ctx, types.Rebalance{Workers: &to, Executors: each, Tasks: each}) },
	}
}
