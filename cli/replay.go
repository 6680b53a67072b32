package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/urfave/cli/v2"
)

// replayPatience is how long a replay is watched while it does not get on.
const replayPatience = 30 * time.Second

func replayLetters(c *cli.Context, api *client.Client) error {
	w := c.App.Writer
	before, err := api.Status(c.Context, c.Args().First())
	if err == nil {
		_, err = api.ReplayDeadLetters(c.Context, before.Name)
	}
	if err != nil {
		return err
	}
	announceReplay(w, before)
	if before.DeadLetters == 0 || c.Bool("no-wait") {
		return nil
	}
	var line progress
	var last types.Replay
	moved := time.Now()
	t, err := api.Await(c.Context, before.Name, func(t types.Topology) bool {
		if t.ID != before.ID || t.Replay == nil || !t.Replay.Running || t.Status == types.Inactive {
			return true
		}
		if *t.Replay != last {
			last, moved = *t.Replay, time.Now()
		}
		line.show("%s", describeReplay(last))
		return time.Since(moved) > replayPatience
	})
	line.clear()
	if err != nil {
		return fmt.Errorf("the replay has begun, but its end cannot be seen: %w", err)
	}
	return concludeReplay(w, before, t)
}

func announceReplay(w io.Writer, t types.Topology) {
	var store types.LetterStore
	if t.LetterStore != nil {
		store = *t.LetterStore
	}
	letters := counted(t.DeadLetters-t.Rejected-store.Unreplayable, "dead letter")
	if t.Rejected > 0 {
		say(w, "replaying %s of %s, and keeping %s that a spout rejected", letters, t.Name, grouped(t.Rejected))
	} else {
		say(w, "replaying %s of %s", letters, t.Name)
	}
	if store.Unreplayable > 0 {
		say(w, "keeping %s that cannot be replayed: %s", grouped(store.Unreplayable), store.Reason)
	}
}

func concludeReplay(w io.Writer, before, t types.Topology) error {
	if t.ID != before.ID {
		return fmt.Errorf("%s was submitted again before the replay had ended; the new topology has the letters that were left", t.Name)
	}
	if t.Replay == nil {
		return nil // They were discarded meanwhile, or some node is too old to count.
	}
	say(w, "%s", describeReplay(*t.Replay))
	switch {
	case t.Replay.Done == t.Replay.Total:
	case t.Status == types.Killed || t.Status == types.Failed:
		return fmt.Errorf("%s is %s, and the rest stay stored; start it with `gale resume %[1]s`, and replay again", t.Name, t.Status)
	case t.Status == types.Inactive:
		say(w, "the rest wait for `gale activate %s`", t.Name)
	case t.Replay.Running:
		say(w, "that has not changed for %v; the replay goes on, and `gale status %s` shows what holds it up", replayPatience, t.Name)
	}
	return nil
}

func describeReplay(r types.Replay) string {
	text := fmt.Sprintf("replayed %s of %s", grouped(r.Done-r.Kept), counted(r.Total, "dead letter"))
	if r.Failed > 0 {
		text += fmt.Sprintf(", of which %s failed again", grouped(r.Failed))
	}
	if r.Kept > 0 {
		text += fmt.Sprintf("; kept %s that cannot be replayed (%s)", grouped(r.Kept), r.Reason)
	}
	return text
}

// showReplay is a line of the status.
func showReplay(w io.Writer, t types.Topology) {
	if t.Replay != nil && t.Replay.Running {
		say(w, "a replay is in progress: %s", describeReplay(*t.Replay))
	}
}
