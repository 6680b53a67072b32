package cli

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology"
	"github.com/urfave/cli/v2"
)

const (
	// tapRound is how long each call samples for.
	tapRound = time.Second
	// The command prints a hint after quietRounds with no tuple, and gives up after lostRounds with no answer.
	quietRounds = 3
	lostRounds  = 15
)

func tapCommand() *cli.Command {
	return &cli.Command{
		Name: "tap", Usage: "print a sample of a component's live tuples", ArgsUsage: "NAME COMPONENT", Before: expect("NAME", "COMPONENT"),
		Description: "It shows what the component emits or, if it has no output, what it is given. Long values are cut short.\n" +
			"It runs until Ctrl-C or until the topology ends, and never blocks the topology.\n\nExample:\n   gale tap word-count split -n 20",
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "rate", Value: 10, Usage: fmt.Sprintf("at most `N` tuples a second, up to %d", control.MaxTapRate), Action: between("rate", 1, control.MaxTapRate)},
			&cli.IntFlag{Name: "count", Aliases: []string{"n"}, Usage: "stop after `N` tuples", DefaultText: "no limit"},
			durationFlag(cli.GenericFlag{Name: "for", Usage: "stop after this `TIME`", DefaultText: "no limit"}, 0),
			&cli.BoolFlag{Name: "json", Usage: "print each tuple as the API gives it, on a line of its own"},
		},
		Action: func(c *cli.Context) error {
			switch {
			case c.IsSet("count") && c.Int("count") < 1:
				return misusef(c, "--count must be at least 1")
			case c.IsSet("for") && c.Duration("for") <= 0:
				return misusef(c, "--for must be above 0s")
			}
			return withClient(followTap)(c)
		},
	}
}

func followTap(c *cli.Context, api *client.Client) error {
	ctx, stop := untilSignal(c)
	defer stop()
	name, component := c.Args().Get(0), c.Args().Get(1)
	start, shown, answered, lost := time.Now(), 0, 0, 0
	for !c.IsSet("for") || time.Since(start) < c.Duration("for") {
		round := tapRound
		if c.IsSet("for") {
			round = min(round, max(c.Duration("for")-time.Since(start), control.MinTapWait).Round(control.MinTapWait))
		}
		next := time.Now().Add(round)
		sample, err := api.Tap(ctx, name, component, max(1, int(time.Duration(c.Int("rate"))*round/time.Second)), round)
		switch {
		case ctx.Err() != nil:
			return nil
		case httpStatus(err) == http.StatusConflict && answered > 0:
			say(os.Stderr, "%v", err)
			return nil
		case (httpStatus(err) == http.StatusBadGateway || answered > 0 && client.Unavailable(err)) && lost < lostRounds:
			lost++
			if lost == 1 {
				say(os.Stderr, "retrying: %v", err)
			}
			backoff.Sleep(ctx, tapRound)
			continue
		case err != nil:
			return err
		}
		for _, tuple := range sample.Tuples {
			if err := showTapped(c.App.Writer, tuple, c.Bool("json")); err != nil {
				return err
			}
			shown++
			if shown == c.Int("count") {
				return nil
			}
		}
		answered++
		lost = 0
		if answered == quietRounds && shown == 0 {
			say(os.Stderr, "no tuple from %s yet; `gale status %s` may say why", component, name)
		}
		// A worker that has no tasks yet answers at once.
		backoff.Sleep(ctx, time.Until(next))
	}
	return nil
}

// showTapped returns an error if the output has been closed, as by `| head`.
func showTapped(w io.Writer, t types.TappedTuple, asJSON bool) error {
	if asJSON {
		_, err := fmt.Fprintln(w, jsonText(t))
		return err
	}
	var line strings.Builder
	fmt.Fprintf(&line, "%s  task %d", t.Time.Local().Format("15:04:05.000"), t.Task)
	if t.Stream != topology.DefaultStream {
		fmt.Fprintf(&line, "  [%s]", t.Stream)
	}
	for i := range min(len(t.Fields), len(t.Values)) {
		fmt.Fprintf(&line, "  %s=%s", t.Fields[i], t.Values[i])
	}
	_, err := fmt.Fprintln(w, printable(line.String()))
	return err
}
