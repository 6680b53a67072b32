package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/cluster"
	"github.com/galestream/gale/fsm"
	"github.com/urfave/cli/v2"
)

const recoveryLosses = "Changes that only the other nodes had are lost, and a change that was never confirmed may take effect."

const recoveryRepeats = "What a topology did after the point that it resumes from is done again. Its state stays exact, but its sinks, even exactly-once\n" +
	"ones, write duplicates of that output. Input that cannot be read again, such as HTTP posts accepted since then, is lost."

func recoverCommand() *cli.Command {
	return &cli.Command{
		Name: "recover", Usage: "make a stopped node a cluster of one, after the quorum is permanently lost", Before: expect(), Action: runRecover,
		Description: "Stop every node, and run this on one survivor only. Start it, and then the others with empty data directories.\n" +
			"Each topology resumes from the newest checkpoint of which the survivor has a complete copy.\n" +
			recoveryLosses + "\n\nExample:\n   gale recover --data-dir /var/lib/gale",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "data-dir", Usage: "the survivor's data `DIR` (required)"},
			&cli.BoolFlag{Name: "dry-run", Usage: "only show how far its log goes and which checkpoints it would use, to choose between survivors"},
		},
	}
}

func runRecover(c *cli.Context) error {
	if c.String("data-dir") == "" {
		return misusef(c, "--data-dir is required")
	}
	survivor, err := cluster.OpenSurvivor(c.String("data-dir"))
	if err != nil {
		return err
	}
	defer survivor.Close()
	out := c.App.Writer
	say(out, "%s has the log up to term %d, entry %d", survivor.Name, survivor.Term, survivor.Index)
	showChoices(out, survivor.Choices)
	if c.Bool("dry-run") {
		say(out, "Nothing was changed. Recover the survivor with the highest term or, if the terms are equal, the highest entry.")
		if slices.ContainsFunc(survivor.Choices, func(c fsm.Choice) bool { return c.Lacking > 0 }) {
			say(out, "Another node may have the blobs that this one lacks. Before you recover it, copy the files in their blobs/v1 to it, and look again.")
		}
		return nil
	}
	if err := survivor.Recover(); err != nil {
		return err
	}
	say(out, "%s is now the only member of a new cluster; start it as before.\n%s", survivor.Name, recoveryLosses)
	var resuming, incomplete []string
	for _, c := range survivor.Choices {
		if c.Chosen().Outcome == "" {
			resuming = append(resuming, c.Latest.Spec.Name)
		}
		if c.Lacking > 0 && c.Earlier == nil {
			incomplete = append(incomplete, c.Latest.Spec.Name)
		}
	}
	for _, list := range []struct {
		heading string
		names   []string
	}{
		{"These resume from their stored state and positions, and may duplicate records", resuming},
		{"These lack a program, state or dead letters; copy blobs/v1 from another node before you empty it", incomplete},
		{"These can join again only with an empty data directory", survivor.Others},
	} {
		if len(list.names) > 0 {
			say(out, "%s: %s", list.heading, strings.Join(list.names, ", "))
		}
	}
	return nil
}

func showChoices(w io.Writer, choices []fsm.Choice) {
	if len(choices) == 0 {
		return
	}
	rows := [][]any{{"NAME", "STATUS", "USES", "WHICH IS"}}
	for _, c := range choices {
		t := c.Chosen()
		rows = append(rows, []any{t.Spec.Name, t.Status(), recoveryPoint(t), explainChoice(c)})
	}
	table(w, rows)
	say(w, "%s", recoveryRepeats)
}

func recoveryPoint(t *fsm.Topology) string {
	switch {
	case t.Checkpoint != nil && !t.Checkpoint.Time.IsZero():
		return fmt.Sprintf("checkpoint %d of %s", t.Checkpoint.ID, t.Checkpoint.Time.UTC().Format(time.RFC3339))
	case len(t.Positions) > 0:
		return "stored positions"
	}
	return "no checkpoint"
}

func explainChoice(c fsm.Choice) string {
	lacking := counted(c.Lacking, "blob")
	switch {
	case c.Lacking == 0:
		return "the latest here, and complete"
	case c.Earlier == nil:
		return fmt.Sprintf("INCOMPLETE: this node lacks %s, and has nothing earlier that is complete", lacking)
	}
	text := fmt.Sprintf("the newest that is complete; the latest, with %s, lacks %s", recoveryPoint(c.Latest), lacking)
	if c.UndoesChange() {
		text += "; an update or a rebalance since then is undone"
	}
	return text
}
