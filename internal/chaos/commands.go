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
	resumeKind = "resume"
	updateKind = "update"
	replayKind = "replay"
)

// stop is the way in which a command brings the workers to rest.
type stop struct {
	name string
	// wait is nil to let them finish what is pending.
	wait *time.Duration
	// meanwhile is called once the command has been taken.
	meanwhile func() error
}

func (r *run) pickStop(s scene) stop {
	nothing := func() error { return nil }
	return []stop{
		{"drained", nil, nothing},
		{"no wait", new(time.Duration), nothing},
		{"crash", nil, r.killWorker(s).strike},
	}[r.random.IntN(3)]
}

// awaitStatus waits until the topology's status is fresh, and as wanted.
func (r *run) awaitStatus(ctx context.Context, check func(types.Topology) error) error {
	return r.await(ctx, func(ctx context.Context) error {
		t, err := r.cluster.Client.Status(ctx, topologyName)
		switch {
		case err != nil:
			return err
		case t.Stale:
			return errStale
		}
		return check(t)
	})
}

// killAndResume resumes with a new version half of the time.
func (r *run) killAndResume(ctx context.Context, s scene) (fault, error) {
	stop := r.pickStop(s)
	f := fault{label: resumeKind + " (" + stop.name + ")", description: "kill the topology (" + stop.name + "), and resume it", victims: pids(s.workers)}
	var spec []byte
	if r.random.IntN(2) == 0 {
		r.version++
		spec = r.spec()
		f.description += fmt.Sprint(" as version ", r.version)
	}
	f.strike = func() error {
		ctx, cancel := context.WithTimeout(ctx, r.Patience)
		defer cancel()
		if _, err := r.cluster.Client.Kill(ctx, topologyName, stop.wait); err != nil {
			return err
		}
		if err := stop.meanwhile(); err != nil {
			return err
		}
		if _, err := r.cluster.Client.Await(ctx, topologyName, func(t types.Topology) bool { return t.Ended() && !t.Draining }); err != nil {
			return fmt.Errorf("the killed topology has not come to rest: %w", err)
		}
		resuming, err := r.cluster.Client.Resume(ctx, topologyName, spec, client.UpdateOptions{})
		if err != nil {
			return err
		}
		return r.cluster.Client.AwaitResume(ctx, resuming, nil)
	}
	return f, nil
}

func (r *run) update(ctx context.Context, s scene) (fault, error) {
	stop := r.pickStop(s)
	r.version++
	f := fault{label: updateKind + " (" + stop.name + ")", description: fmt.Sprintf("update the topology to version %d (%s)", r.version, stop.name), victims: pids(s.workers)}
	f.strike = func() error {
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

// poisonEvery is how many records there are for each that a relay rejects, while it is poisoned.
const poisonEvery = 97

var errPoisoned = topology.BadRecord(errors.New("this record is rejected on purpose, until the relay is cured"))

// poison names a file. While that exists, a relay turns some records into dead letters.
type poison struct {
	File topology.Path `json:"poison"`
}

func (p poison) check(n int64) error {
	if nth(n, poisonEvery) && exists(string(p.File)) {
		return errPoisoned
	}
	return nil
}

func (r *run) poisonFile() string { return filepath.Join(r.Dir, "poison") }

// replay has some records become dead letters, and returns the fault that replays them, with one call.
func (r *run) replay(ctx context.Context, s scene) (fault, error) {
	letters, err := r.makeLetters(ctx)
	f := fault{label: replayKind, description: fmt.Sprintf("replay %d dead letters", letters)}
	f.strike = func() error {
		_, err := r.cluster.Client.ReplayDeadLetters(ctx, topologyName)
		return err
	}
	f.answered = func(ctx context.Context) error {
		t, err := r.cluster.Client.Status(ctx, topologyName)
		if err == nil && t.DeadLetters > 0 {
			return fmt.Errorf("%d dead letters are still stored", t.DeadLetters)
		}
		return err
	}
	if r.random.IntN(2) == 0 {
		blow := r.killWorker(s)
		f.label, f.description = replayKind+" (crash)", f.description+", and "+blow.description
		f.strike, f.victims = both(f.strike, blow.strike), blow.victims
	}
	return f, err
}

// makeLetters returns once the relays are cured, and each record that they rejected is a dead letter.
func (r *run) makeLetters(ctx context.Context) (letters int, err error) {
	if err := os.WriteFile(r.poisonFile(), nil, 0o600); err != nil {
		return 0, err
	}
	err = r.awaitStatus(ctx, func(t types.Topology) error {
		if t.DeadLetters < 3 {
			return errors.New("the rejected records have not become dead letters")
		}
		return nil
	})
	err = errors.Join(err, os.Remove(r.poisonFile()))
	if err != nil {
		return 0, err
	}
	cured := time.Now().Add(lookBack)
	err = r.awaitStatus(ctx, func(t types.Topology) error {
		letters = t.DeadLetters
		if missing, _ := r.audit.flaws(cured); missing > int64(letters) {
			return fmt.Errorf("%d records have not reached the sink, but only %d are dead letters", missing, letters)
		}
		return nil
	})
	return letters, err
}
