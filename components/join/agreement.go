package join

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"strconv"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/topology"
)

// sharedCensus is one task's view of the census. Keys of different kinds go to different tasks, so no task can judge
// alone. The versions of the census are numbered values of Task.Agree. A task proposes the next, and either that is
// stored or the task learns what another stored first. So whichever stores the last version has seen everything, and
// no restart loses a sighting.
type sharedCensus struct {
	census
	task topology.Task
	name string
	// next is the number of the version after census. Until loaded is set, census is still to be read.
	next   int
	loaded bool
	// failure is set once any task has failed the join. This one then adds nothing more.
	failure error
}

func openCensus(task topology.Task) *sharedCensus {
	c := &sharedCensus{task: task, name: "key kinds " + upstreamDigest(task.Spec(), task.Component()) + " "}
	for task.Agreed(c.key(c.next)) {
		c.next++
	}
	c.loaded = c.next == 0
	return c
}

// upstreamDigest changes with the settings that decide a join's keys, so an update of those starts a new census. It is
// short because they may hold secrets.
func upstreamDigest(spec *topology.Spec, join string) string {
	hash := fnv.New32a()
	seen := map[string]bool{}
	var visit func(id string)
	visit = func(id string) {
		for _, in := range spec.Component(id).Inputs {
			from := spec.Component(in.From)
			_, _ = fmt.Fprintln(hash, in, from.Type, string(from.With), from.EventTime.Converts())
			if !seen[in.From] {
				seen[in.From] = true
				visit(in.From)
			}
		}
	}
	visit(join)
	return fmt.Sprintf("%04x", hash.Sum32()>>16)
}

func (c *sharedCensus) key(version int) string { return c.name + strconv.Itoa(version) }

// agree proposes a version, and takes on whichever was stored.
func (c *sharedCensus) agree(version int, proposal census) (stored bool, err error) {
	text, err := json.Marshal(proposal)
	if err != nil {
		return false, err
	}
	answer, err := c.task.Agree(c.key(version), string(text))
	if err != nil {
		return false, fmt.Errorf("cannot compare the kinds of keys with the other tasks: %w", err)
	}
	var agreed census
	if err := json.Unmarshal([]byte(answer), &agreed); err != nil {
		return false, topology.Fatal(fmt.Errorf("the stored kinds of keys do not parse: %w", err))
	}
	c.census, c.next, c.loaded = agreed, version+1, true
	return answer == string(text), nil
}

// propose reports whether the next version is this one. If that version is a failure, so is the error.
func (c *sharedCensus) propose(proposal census) (stored bool, err error) {
	stored, err = c.agree(c.next, proposal)
	if err == nil && c.Failure != "" {
		c.failure = topology.Fatal(errors.New(c.Failure))
		if !stored {
			retry.Sleep(c.task.Context(), grace) // the task that found it is to say so first, and stop this one
		}
	}
	return stored, cmp.Or(err, c.failure)
}

// add returns once the census has some sightings.
func (c *sharedCensus) add(sightings []sighting) error {
	if c.failure != nil {
		return c.failure
	}
	if !c.loaded {
		if _, err := c.agree(c.next-1, census{}); err != nil {
			return err
		}
	}
	for {
		proposal, changed := c.with(sightings)
		if !changed {
			return nil
		}
		if _, err := c.propose(proposal); err != nil {
			return err
		}
	}
}
