package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/backoff"
	"github.com/urfave/cli/v2"
)

func timeoutFlag() cli.Flag {
	return &cli.DurationFlag{Name: "timeout", Value: 10 * time.Minute, Usage: "stop waiting after `DURATION`; the cluster carries on regardless"}
}

func drainCommand() *cli.Command {
	return &cli.Command{
		Name: "drain", Usage: "move a node's workers away, and keep new ones off it", ArgsUsage: "NODE", Before: expect("NODE"),
		Description: "It returns when the node is empty. A topology with nowhere else to run stays until a slot is free.\n\n" +
			"Example:\n   gale drain node-2\n   gale drain node-2 --undo",
		Flags: []cli.Flag{&cli.BoolFlag{Name: "undo", Usage: "let it take work again; this also calls off a removal that still waits"}, timeoutFlag()},
		Action: withClient(func(c *cli.Context, api *client.Client) error {
			if !c.Bool("undo") {
				return depart(c, api, (*client.Client).Drain, types.Draining)
			}
			node, err := api.Undrain(c.Context, c.Args().First())
			if err == nil {
				say(c.App.Writer, "%s takes work again", node.Name)
			}
			return err
		}),
	}
}

func removeCommand() *cli.Command {
	return &cli.Command{
		Name: "remove", Usage: "drain a node, live or dead, and take it out of the cluster for good", ArgsUsage: "NODE", Before: expect("NODE"),
		Description: "The node exits. It can join again only with an empty data directory.\n\nExample:\n   gale remove node-2",
		Flags:       []cli.Flag{timeoutFlag()},
		Action: withClient(func(c *cli.Context, api *client.Client) error {
			return depart(c, api, (*client.Client).Remove, types.Removing)
		}),
	}
}

// depart starts a drain or a removal, and follows it for as long as the node's departure is the one given.
func depart(c *cli.Context, api *client.Client, start func(*client.Client, context.Context, string) (types.NodeChange, error), departure string) error {
	cluster, err := api.Cluster(c.Context)
	if err != nil {
		return err
	}
	// The node that is leaving may be the only one in GALE_ADDR.
	api = api.Reaching(cluster)
	asked, err := start(api, c.Context, c.Args().First())
	if err != nil {
		return err
	}
	node, err := awaitDeparture(c, api, asked, departure)
	switch {
	case err != nil:
		return err
	case node.ID != asked.ID:
		say(c.App.Writer, "removed %s", asked.Name)
	case node.Departure == types.Drained && departure == types.Draining:
		say(c.App.Writer, "drained %s", asked.Name)
	default:
		return fmt.Errorf("%s %s was called off by another command; see `gale nodes`", departure, asked.Name)
	}
	return nil
}

// awaitDeparture returns a node with another id, or none, once the one that was asked is no longer a member.
func awaitDeparture(c *cli.Context, api *client.Client, asked types.NodeChange, departure string) (types.Node, error) {
	var line progress
	defer line.clear()
	for polls, began := 0, time.Now(); ; polls++ {
		node, err := api.Node(c.Context, asked.Name)
		refusal := new(client.Error)
		switch {
		case errors.As(err, &refusal) && refusal.Status == http.StatusNotFound:
			return types.Node{}, nil
		case client.Unavailable(err):
			node.Waiting = err.Error()
		case err != nil || node.ID != asked.ID || node.Departure != departure:
			return node, err
		}
		waited := time.Since(began)
		if waited >= c.Duration("timeout") {
			return node, fmt.Errorf("still %s %s: %s; that goes on until it is done, or until `gale drain %[2]s --undo`", departure, asked.Name, node.Waiting)
		}
		if waited > time.Second {
			line.show("%s %s: %s", departure, asked.Name, node.Waiting)
		}
		if !backoff.Sleep(c.Context, backoff.Delay(polls/8, 50*time.Millisecond, 500*time.Millisecond)) {
			return node, c.Err()
		}
	}
}
