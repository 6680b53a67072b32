package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/devcluster"
	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"github.com/urfave/cli/v2"
)

const (
	maxDevNodes  = 32
	readyTimeout = time.Minute
)

func devCommand() *cli.Command {
	return &cli.Command{
		Name: "dev", Usage: "run a cluster on this machine", Before: expect(), Action: runDev,
		Description: "Ctrl-C stops the nodes and their workers, and the same command resumes them.\n\nExample:\n   gale dev --nodes 3",
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "nodes", Value: 3, Usage: "run `N` node processes", Action: between("nodes", 1, maxDevNodes)},
			&cli.StringFlag{Name: "data-dir", Usage: "the `DIR` for their state and logs", DefaultText: "gale/dev in your cache folder"},
			&cli.IntFlag{Name: "port", Value: 7700, Usage: "the first node's API `PORT`, with the others 10 apart; 0 finds free ones"},
			durationFlag(cli.GenericFlag{Name: "restart-after", Usage: "restart a dead node after this `TIME`; 0 is never"}, 5*time.Second),
		},
	}
}

func runDev(c *cli.Context) error {
	config := loopback.Config{Nodes: c.Int("nodes"), Port: c.Int("port"), Dir: c.String("data-dir")}
	switch {
	case config.Port < 0 || config.Port+config.Nodes*loopback.PortStep > 65536:
		return misusef(c, "--port %d leaves no room for %d nodes", config.Port, config.Nodes)
	case c.Duration("restart-after") < 0:
		return misusef(c, "--restart-after cannot be negative")
	}
	release, err := claimDevDir(&config)
	if err != nil {
		return err
	}
	defer release()
	ctx, stop := untilSignal(c)
	defer stop()
	cluster, leader, stopCluster, err := startLocal(ctx, config, false)
	if errors.Is(err, errInterrupted) {
		return nil
	} else if err != nil {
		return err
	}
	defer stopCluster()
	out := c.App.Writer
	for _, n := range cluster.Nodes {
		say(out, "%s  pid %d  http://%s  log %s", n.Name, n.PID(), n.Addr(), n.Log())
	}
	say(out, "web UI: %s", signInLink(cluster.URLs()[0], cluster.Token))
	say(out, "ready at %s with %s, and %s is the leader; try `gale submit` in another terminal, and Ctrl-C to stop",
		cluster.URLs()[0], counted(config.Nodes, "node"), leader)
	var wg sync.WaitGroup
	for _, n := range cluster.Nodes {
		wg.Go(func() { keepRunning(ctx, n, c.Duration("restart-after"), out) })
	}
	<-ctx.Done()
	wg.Wait()
	say(out, "stopping the nodes and their workers")
	return nil
}

// claimDevDir fills in the folder and the secret, and locks the folder against a second `gale dev`.
func claimDevDir(config *loopback.Config) (release func(), err error) {
	if config.Dir == "" {
		home, err := devcluster.Home()
		if err != nil {
			return nil, fmt.Errorf("%w; give a --data-dir", err)
		}
		config.Dir = filepath.Join(home, "dev")
	}
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(config.Dir, "node-"+strconv.Itoa(config.Nodes+1))); err == nil {
		return nil, fmt.Errorf("%s holds a cluster of more than %s; raise --nodes, or give another --data-dir", config.Dir, counted(config.Nodes, "node"))
	}
	lock := flock.New(filepath.Join(config.Dir, "dev.lock"))
	if locked, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("the data directory %s is in use by another `gale dev`; stop that one, or give another --data-dir and --port", config.Dir)
	}
	config.Secret, err = devSecret(filepath.Join(config.Dir, "secret"))
	if err != nil {
		lock.Close()
		return nil, err
	}
	return func() { lock.Close() }, nil
}

// devSecret returns GALE_SECRET, or else one that is made once and kept, so that tokens outlive a restart.
func devSecret(path string) (string, error) {
	if secret := os.Getenv("GALE_SECRET"); secret != "" {
		return secret, nil
	}
	kept, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return strings.TrimSpace(string(kept)), err
	}
	secret := auth.NewSecret()
	return secret, renameio.WriteFile(path, []byte(secret+"\n"), 0o600)
}

var errInterrupted = errors.New("interrupted")

// startLocal starts a cluster, waits until it takes submissions, and lets other commands find it.
func startLocal(ctx context.Context, config loopback.Config, temporary bool) (cluster *loopback.Cluster, leader string, stop func(), err error) {
	cluster, err = loopback.Start(config)
	if err != nil {
		return nil, "", nil, err
	}
	limited, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	view, err := cluster.AwaitReady(limited)
	if err != nil {
		cluster.Stop()
		if ctx.Err() != nil {
			err = errInterrupted
		}
		return nil, "", nil, err
	}
	withdraw, err := devcluster.Announce(devcluster.Record{URLs: cluster.URLs(), Secret: config.Secret, Started: time.Now(), Temporary: temporary})
	if err != nil {
		say(os.Stderr, "other commands will need GALE_ADDR and GALE_SECRET to find this cluster: %v", err)
		withdraw = func() {}
	}
	return cluster, view.Leader, func() {
		withdraw()
		cluster.Stop()
	}, nil
}

func keepRunning(ctx context.Context, n *loopback.Node, restartAfter time.Duration, out io.Writer) {
	for {
		select {
		case <-n.Exited():
		case <-ctx.Done():
			return
		}
		if restartAfter == 0 {
			say(out, "%s has stopped", n.Name)
			return
		}
		say(out, "%s has stopped; it restarts in %v", n.Name, restartAfter)
		if !backoff.Sleep(ctx, restartAfter) {
			return
		}
		if err := n.Start(); err != nil {
			say(out, "%s cannot restart: %v", n.Name, err)
		} else {
			say(out, "%s has restarted as pid %d", n.Name, n.PID())
		}
	}
}
