package cli

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/internal/backoff"
	"github.com/urfave/cli/v2"
)

const followEvery = 500 * time.Millisecond

func followFlags(what string) []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "go on printing new " + what + " until interrupted"},
		&cli.IntFlag{Name: "limit", Aliases: []string{"n"}, Value: 100, Usage: "start with the latest `N` " + what},
		&cli.BoolFlag{Name: "json", Usage: "print the API's reply or, with --follow, an object a line"},
	}
}

func limitOf(c *cli.Context, most int) (int, error) {
	if n := c.Int("limit"); n < 0 || n > most {
		return 0, misusef(c, "--limit must be from 0 to %d", most)
	}
	return c.Int("limit"), nil
}

// keepAsking calls next until a signal comes, at once if it has more. Once that has worked, it waits out the loss of
// any node, or of all.
func keepAsking(c *cli.Context, api *client.Client, next func(context.Context, *client.Client) (more bool, err error)) error {
	ctx, stop := untilSignal(c)
	defer stop()
	cluster, err := api.Cluster(ctx)
	if err != nil && ctx.Err() == nil {
		return err
	}
	api = api.Reaching(cluster)
	for lost := false; ; {
		more, err := next(ctx, api)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && !client.Unavailable(err):
			return err
		case err != nil && !lost:
			say(os.Stderr, "warning: still trying: %v", err)
		}
		lost = err != nil
		if !more {
			backoff.Sleep(ctx, followEvery)
		}
	}
}

// printJSONLine is printJSON for a stream.
func printJSONLine(w io.Writer, v any) {
	enc := json.NewEncoder(controlEscaper{w})
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v) // as in say
}
