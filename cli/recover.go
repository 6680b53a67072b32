package cli

import (
	"strings"

	"github.com/galestream/gale/cluster"
	"github.com/urfave/cli/v2"
)

const recoveryLosses = "Changes that only the other nodes had are lost, and one that was never confirmed may take effect."

func recoverCommand() *cli.Command {
	return &cli.Command{
		Name: "recover", Usage: "make a stopped node a cluster of one, after a quorum is lost for good", Before: expect(), Action: runRecover,
		Description: "Stop every node, and run this on one survivor only. Start it, and then the others with empty data directories.\n" +
			recoveryLosses + "\n\nExample:\n   gale recover --data-dir /var/lib/gale",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "data-dir", Usage: "the survivor's data `DIR` (required)"},
			&cli.BoolFlag{Name: "dry-run", Usage: "only show how far its log goes, to choose between survivors"},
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
	if c.Bool("dry-run") {
		say(out, "Nothing was changed. Recover the survivor with the highest term, and then entry.")
		return nil
	}
	recovery, err := survivor.Recover()
	if err != nil {
		return err
	}
	say(out, "%s is now the only member of a new cluster; start it as before.\n%s", survivor.Name, recoveryLosses)
	for _, list := range []struct {
		heading string
		names   []string
	}{
		{"These resume from their stored state and positions, and may repeat records", recovery.Resuming},
		{"These lack a program, state or dead letters; copy blobs/v1 from another node before you empty it", recovery.Incomplete},
		{"These can join again only with an empty data directory", survivor.Others},
	} {
		if len(list.names) > 0 {
			say(out, "%s: %s", list.heading, strings.Join(list.names, ", "))
		}
	}
	return nil
}
