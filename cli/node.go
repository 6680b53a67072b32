package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/galestream/gale/api"
	"github.com/galestream/gale/cluster"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/sched"
	"github.com/urfave/cli/v2"
)

func nodeCommand(schedulers sched.Registry) *cli.Command {
	return &cli.Command{
		Name: "node", Usage: "run one node of a cluster", Before: expect(),
		Action: func(c *cli.Context) error { return runNode(c, schedulers) },
		Description: "Every node of a cluster needs the same GALE_SECRET, of 16 characters or more. Its workers keep running if it stops.\n\n" +
			"Example:\n   gale node --name a --data-dir /var/lib/gale --bind 192.0.2.1 --join 192.0.2.1:7700,192.0.2.2:7700,192.0.2.3:7700 --expect 3",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "name", Usage: "the node's `NAME`, unique in the cluster (required)"},
			&cli.StringFlag{Name: "data-dir", Usage: "the `DIR` for its state and its workers' logs (required)"},
			&cli.StringFlag{Name: "bind", Value: "127.0.0.1", Usage: "the `IP` to listen on"},
			&cli.StringFlag{Name: "advertise", Usage: "the `IP` that others reach it at, if not that of --bind"},
			&cli.IntFlag{Name: "port", Value: 7700, Usage: "the API's `PORT`; the next two are used as well"},
			&cli.StringSliceFlag{Name: "join", Usage: "nodes' API addresses, as `HOST:PORT,...`; without any it is a cluster of one"},
			&cli.IntFlag{Name: "expect", Usage: "form a new cluster once `N` empty nodes have found each other; without it, --join only joins an existing one", DefaultText: "none"},
			&cli.IntFlag{Name: "slots", Value: 5, Usage: "run at most `N` workers"},
			&cli.StringSliceFlag{Name: "labels", Usage: "the node's labels, as `KEY=VALUE,...`, for topologies to ask for; workers are spread across the values of zone"},
			&cli.Float64Flag{Name: "cpu", Usage: "the `CORES` that it offers to the resource-aware scheduler", DefaultText: "the machine's"},
			&cli.StringFlag{Name: "memory", Usage: "the memory that it offers, as a `SIZE` such as 16GiB", DefaultText: "the machine's, or its cgroup's if less"},
			&cli.StringFlag{Name: "worker-ports", Usage: "the ports, as `A-B`, that workers may listen on", DefaultText: "any"},
			&cli.StringFlag{Name: "tls-cert", Usage: "serve the API with the PEM certificate in `FILE`, unless it is bound to loopback", DefaultText: "one signed by the certificate from `gale ca`"},
			&cli.StringFlag{Name: "tls-key", Usage: "the `FILE` with that certificate's key"},
			&cli.BoolFlag{Name: "leashed", Hidden: true, Usage: "stop, with the workers, when standard input closes"},
		},
	}
}

func nodeConfig(c *cli.Context) (config cluster.Config, err error) {
	for _, name := range []string{"name", "data-dir"} {
		if c.String(name) == "" {
			return config, misusef(c, "--%s is required", name)
		}
	}
	keys, err := auth.NewKeys(os.Getenv("GALE_SECRET"))
	if err != nil {
		return config, exitError{exitMisuse, err}
	}
	level := new(slog.LevelVar)
	config = cluster.Config{LogLevel: level, Config: consensus.Config{
		Name: c.String("name"), DataDir: c.String("data-dir"), Bind: c.String("bind"), Advertise: c.String("advertise"),
		Port: c.Int("port"), Expect: c.Int("expect"), Slots: c.Int("slots"),
		Keys: keys, Network: network.FromEnvironment(), Log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})),
	}}
	for addr := range strings.SplitSeq(strings.Join(c.StringSlice("join"), ","), ",") {
		if _, bare, isURL := strings.Cut(addr, "://"); isURL {
			addr = bare
		}
		addr = strings.Trim(addr, " /")
		if addr != "" {
			config.Join = append(config.Join, addr)
		}
	}
	// An unset shell variable must not turn a joining node into a cluster of its own.
	if c.IsSet("join") && len(config.Join) == 0 {
		return config, misusef(c, "--join is empty")
	}
	if ports := c.String("worker-ports"); ports != "" {
		a, b, _ := strings.Cut(ports, "-")
		first, firstErr := strconv.Atoi(a)
		last, lastErr := strconv.Atoi(b)
		if firstErr != nil || lastErr != nil || first < 1 || last > 65535 || last-first+1 < max(1, config.Slots) {
			return config, misusef(c, "--worker-ports %q must be a range like 7800-7809, with a port for each of the %d slots", ports, config.Slots)
		}
		config.FirstWorkerPort, config.LastWorkerPort = first, last
	}
	config.Traits, err = traitsOf(c)
	err = cmp.Or(err, config.Validate())
	if err != nil {
		return config, misusef(c, "%w", err)
	}
	return config, nil
}

func ownCertificate(c *cli.Context) (*tls.Certificate, error) {
	switch cert, key := c.IsSet("tls-cert"), c.IsSet("tls-key"); {
	case !cert && !key:
		return nil, nil
	case cert != key:
		return nil, misusef(c, "--tls-cert and --tls-key must be given together")
	case network.IsLoopback(c.String("bind")):
		return nil, misusef(c, "on loopback the API is plain HTTP, so --tls-cert needs another --bind")
	}
	certificate, err := tls.LoadX509KeyPair(c.String("tls-cert"), c.String("tls-key"))
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &certificate, nil
}

func runNode(c *cli.Context, schedulers sched.Registry) error {
	config, err := nodeConfig(c)
	if err != nil {
		return err
	}
	config.Schedulers = schedulers
	certificate, err := ownCertificate(c)
	if err != nil {
		return err
	}
	signalled, stop := untilSignal(c)
	defer stop()
	ctx, cancel := context.WithCancelCause(signalled)
	defer cancel(nil)
	parentGone := errors.New("the command that started this node has ended")
	if c.Bool("leashed") {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // any way that it ends is the signal
			cancel(parentGone)
		}()
	}
	node, err := cluster.Start(config)
	if errors.Is(err, consensus.ErrRemoved) {
		cluster.StopOrphans(config.DataDir)
	}
	if err != nil {
		return advisePort(err)
	}
	err = api.Run(ctx, node, api.Config{Catalog: catalog(), Certificate: certificate})
	config.Log.Info("stopping")
	err = errors.Join(err, node.Close())
	if errors.Is(context.Cause(ctx), parentGone) || errors.Is(err, consensus.ErrRemoved) {
		node.StopWorkers()
	}
	return advisePort(err)
}

func advisePort(err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%w; a node needs three ports in a row, so stop the program that is using this one, or choose another --port", err)
	}
	return err
}

const maxLabels = 64

var labelPattern = regexp.MustCompile(`^([\w./-]{1,63})=([\w./-]{1,63})$`)

// traitsOf reads the node's labels and capacity, which the schedulers use.
func traitsOf(c *cli.Context) (traits fsm.Traits, err error) {
	traits.Labels = map[string]string{}
	for _, pair := range strings.FieldsFunc(strings.Join(c.StringSlice("labels"), ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		m := labelPattern.FindStringSubmatch(pair)
		switch {
		case m == nil:
			return traits, fmt.Errorf("--labels: %.80q should be like zone=east, with up to 63 letters, digits and ._/- on each side", pair)
		case traits.Labels[m[1]] != "":
			return traits, fmt.Errorf("--labels has %s twice", m[1])
		case len(traits.Labels) == maxLabels:
			return traits, fmt.Errorf("--labels: the limit is %d", maxLabels)
		}
		traits.Labels[m[1]] = m[2]
	}
	capacity := &traits.Capacity
	capacity.CPU = c.Float64("cpu")
	if sane := capacity.CPU >= 0.001 && capacity.CPU <= 1e6; c.IsSet("cpu") && !sane {
		return traits, errors.New("--cpu must be a number of cores above 0")
	}
	if c.IsSet("memory") && (capacity.Memory.UnmarshalText([]byte(c.String("memory"))) != nil || capacity.Memory < 1<<20 || capacity.Memory > 1<<50) {
		return traits, fmt.Errorf("--memory %q should be a size with its unit, such as 16GiB", c.String("memory"))
	}
	return traits, nil
}
