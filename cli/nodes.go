package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/backoff"
	"github.com/urfave/cli/v2"
)

func nodesCommand() *cli.Command {
	return &cli.Command{
		Name: "nodes", Usage: "list the cluster's nodes", Before: expect(), Flags: []cli.Flag{jsonFlag()},
		Description: "Example:\n   gale nodes",
		Action:      view(func(c *cli.Context, api *client.Client) (types.Cluster, error) { return api.Cluster(c.Context) }, showNodes),
	}
}

func showNodes(w io.Writer, cluster types.Cluster) {
	rows := [][]any{{"NAME", "ROLE", "STATE", "SLOTS", "PID", "API", "CPU", "MEMORY", "LABELS"}}
	var waits []string
	if cluster.Waiting != "" {
		waits = append(waits, cluster.Waiting)
	}
	if cluster.SchedulerError != "" {
		waits = append(waits, "no worker can be scheduled or moved: "+cluster.SchedulerError)
	}
	for _, n := range cluster.Nodes {
		role, state, pid := "non-voter", "dead", "-"
		if n.Name == cluster.Leader {
			role = "leader"
		} else if n.Voter {
			role = "voter"
		}
		if n.Alive {
			state, pid = "alive", fmt.Sprint(n.PID)
		}
		if n.Departure != "" {
			state += ", " + n.Departure
		}
		if n.Waiting != "" {
			waits = append(waits, n.Name+": "+n.Waiting)
		}
		rows = append(rows, []any{n.Name, role, state, fmt.Sprintf("%d/%d", n.SlotsUsed, n.Slots), pid, n.API, n.Capacity.CPU, n.Capacity.Memory, cmp.Or(listed(n.Labels, "%s=%s", ","), "-")})
	}
	table(w, rows)
	if len(waits) > 0 {
		say(w, "\n%s", strings.Join(waits, "\n"))
	}
}

func timeoutFlag() cli.Flag {
	return durationFlag(cli.GenericFlag{Name: "timeout", Usage: "stop waiting after `DURATION`; this does not cancel it"}, 10*time.Minute)
}

func drainCommand() *cli.Command {
	return &cli.Command{
		Name: "drain", Usage: "move a node's workers away, and keep new ones off it", ArgsUsage: "NODE", Before: expect("NODE"),
		Description: "It returns when the node is empty. A worker that has nowhere else to run stays until another node has a free slot.\n\n" +
			"Example:\n   gale drain node-2\n   gale drain node-2 --undo",
		Flags: []cli.Flag{&cli.BoolFlag{Name: "undo", Usage: "let it take work again; this also cancels a removal that is still waiting"}, timeoutFlag()},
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
		Name: "remove", Usage: "drain a node, live or dead, and take it out of the cluster permanently", ArgsUsage: "NODE", Before: expect("NODE"),
		Description: "The node exits. It can join again only with an empty data directory.\n\nExample:\n   gale remove node-2",
		Flags:       []cli.Flag{timeoutFlag()},
		Action: withClient(func(c *cli.Context, api *client.Client) error {
			return depart(c, api, (*client.Client).Remove, types.Removing)
		}),
	}
}

// depart starts a drain or a removal, and waits for as long as the node's Departure is the one given.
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
		return fmt.Errorf("%s %s was cancelled by another command; see `gale nodes`", departure, asked.Name)
	}
	return nil
}

// awaitDeparture returns the node once its Departure has changed. If it has left the cluster, the result has another id or none.
func awaitDeparture(c *cli.Context, api *client.Client, asked types.NodeChange, departure string) (types.Node, error) {
	var line progress
	defer line.clear()
	for polls, began := 0, time.Now(); ; polls++ {
		node, err := api.Node(c.Context, asked.Name)
		switch {
		case httpStatus(err) == http.StatusNotFound:
			return types.Node{}, nil
		case client.Unavailable(err):
			node.Waiting = err.Error()
		case err != nil || node.ID != asked.ID || node.Departure != departure:
			return node, err
		}
		waited := time.Since(began)
		if waited >= c.Duration("timeout") {
			return node, fmt.Errorf("still %s %s: %s; it continues until it is done, or until you run `gale drain %[2]s --undo`", departure, asked.Name, node.Waiting)
		}
		if waited > time.Second {
			line.show("%s %s: %s", departure, asked.Name, node.Waiting)
		}
		if !backoff.Sleep(c.Context, backoff.Delay(polls/8, 50*time.Millisecond, 500*time.Millisecond)) {
			return node, c.Err()
		}
	}
}
