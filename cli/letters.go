package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/urfave/cli/v2"
)

func deadLettersCommand() *cli.Command {
	list := view(func(c *cli.Context, api *client.Client) (types.DeadLetters, error) {
		return api.DeadLetters(c.Context, c.Args().First(), c.Int("offset"), c.Int("limit"))
	}, showLetters)
	return &cli.Command{
		Name: "dead-letters", Usage: "list, replay or discard the records that failed every retry", ArgsUsage: "NAME", Before: expect("NAME"),
		Description: "Before a replay, fix the job, with `gale update` or `gale resume`. A new topology inherits the dead letters of the last one with its name.\n\n" +
			"Example:\n   gale dead-letters word-count --replay",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "replay", Usage: "emit them all again, and show the progress; those that still fail are stored again"},
			&cli.BoolFlag{Name: "no-wait", Usage: "return as soon as the replay has begun"},
			&cli.BoolFlag{Name: "discard", Usage: "delete them all"},
			&cli.IntFlag{Name: "limit", Value: 100, Usage: "list at most `N`"},
			&cli.IntFlag{Name: "offset", Usage: "skip the oldest `N`"},
			jsonFlag(),
		},
		Action: func(c *cli.Context) error {
			switch replay, discard := c.Bool("replay"), c.Bool("discard"); {
			case replay && discard:
				return misusef(c, "choose one of --replay and --discard")
			case replay:
				return withClient(replayLetters)(c)
			case c.Bool("no-wait"):
				return misusef(c, "--no-wait can only be used with --replay")
			case discard:
				return withClient(discardLetters)(c)
			}
			return list(c)
		},
	}
}

func discardLetters(c *cli.Context, api *client.Client) error {
	t, err := api.Status(c.Context, c.Args().First())
	if err == nil {
		_, err = api.DiscardDeadLetters(c.Context, t.Name)
	}
	if err != nil {
		return err
	}
	say(c.App.Writer, "discarded %s of %s", counted(t.DeadLetters, "dead letter"), t.Name)
	return nil
}

func showLetters(w io.Writer, page types.DeadLetters) {
	rows := [][]any{{"WHEN", "SOURCE", "VALUES", "ATTEMPTS", "FAILED BY", "LAST ERROR"}}
	for _, l := range page.Letters {
		failedBy := cmp.Or(l.Bolt, "timeout")
		if l.Rejected {
			failedBy = l.Source
		}
		if l.NotReplayed != "" {
			l.Error += " (cannot be replayed: " + l.NotReplayed + ")"
		}
		rows = append(rows, []any{ago(l.Time), l.Source, shortened(jsonText(l.Values)), l.Attempts, failedBy, l.Error})
	}
	if len(page.Letters) > 0 {
		table(w, rows)
	}
	say(w, "%s of %s", grouped(len(page.Letters)), counted(page.Total, "dead letter"))
}

// valuesWidth is how many characters of a letter's values the table has room for.
const valuesWidth = 100

// shortened cuts long JSON and marks the cut, which is never inside a number or a time.
func shortened(json string) string {
	text := []rune(json)
	end := valuesWidth
	for limit := min(len(text), 2*valuesWidth); end < limit && strings.ContainsRune("0123456789.+-eET:Z", text[end]); {
		end++
	}
	if end >= len(text)-1 {
		return json
	}
	return string(text[:end]) + "…"
}

// replayStall is how long the command waits for a replay that makes no progress.
const replayStall = 30 * time.Second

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
			last = *t.Replay
			moved = time.Now()
		}
		line.show("%s", describeReplay(last))
		return time.Since(moved) > replayStall
	})
	line.clear()
	if err != nil {
		return fmt.Errorf("the replay has started, but checking on its progress failed: %w", err)
	}
	return concludeReplay(w, before, t)
}

func announceReplay(w io.Writer, t types.Topology) {
	store := cmp.Or(t.LetterStore, new(types.LetterStore))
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
		return fmt.Errorf("%s was submitted again before the replay had ended; the new topology has the remaining dead letters", t.Name)
	}
	if t.Replay == nil {
		return nil // They were discarded meanwhile, or some node runs a version that does not count them.
	}
	say(w, "%s", describeReplay(*t.Replay))
	switch {
	case t.Replay.Done == t.Replay.Total:
	case t.Status == types.Killed || t.Status == types.Failed:
		return fmt.Errorf("%s is %s, and the rest stay stored; start it with `gale resume %[1]s`, and replay again", t.Name, t.Status)
	case t.Status == types.Inactive:
		say(w, "the rest will be replayed after `gale activate %s`", t.Name)
	case t.Replay.Running:
		say(w, "there has been no progress for %v; the replay continues, and `gale status %s` shows what is blocking it", replayStall, t.Name)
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
