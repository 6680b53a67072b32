package cli

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/components"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/topology/specfile"
	"github.com/gofrs/flock"
	"github.com/urfave/cli/v2"
)

//go:embed demo.txt
var demoText []byte

const demoSpec = `
name: word-count
workers: 3
spouts:
  - {id: lines, type: file, parallelism: 5, with: {path: "input/*"}}
bolts:
  - {id: split, type: split, parallelism: 8, inputs: [{from: lines, grouping: shuffle}]}
  - {id: count, type: count, parallelism: 12, inputs: [{from: split, grouping: fields, fields: [word]}]}
  - {id: out, type: file, with: {dir: counts}, inputs: [{from: count, grouping: shuffle}]}
`

func demoCommand() *cli.Command {
	return &cli.Command{
		Name: "demo", Usage: "count words on a three-node cluster, and clean up", ArgsUsage: "[FILE...]", Action: runDemo,
		Description: "With no file it counts a short text of its own.\n\nExample:\n   gale demo book.txt",
		Flags:       []cli.Flag{&cli.UintFlag{Name: "top", Value: 10, Usage: "print the `N` most common words; 0 prints all"}},
	}
}

func runDemo(c *cli.Context) error {
	ctx, stop := untilSignal(c)
	defer stop()
	dir, remove, err := makeDemoDir()
	if err != nil {
		return err
	}
	defer remove()
	originals, err := gatherInput(filepath.Join(dir, "input"), c.Args().Slice())
	if err != nil {
		return err
	}
	out, started := c.App.Writer, time.Now()
	stage := func(format string, args ...any) {
		say(out, "%5.2fs  %s", time.Since(started).Seconds(), fmt.Sprintf(format, args...))
	}
	stage("starting 3 nodes")
	config := loopback.Config{Nodes: 3, Dir: dir, Secret: cmp.Or(os.Getenv("GALE_SECRET"), auth.NewSecret())}
	cluster, leader, stopCluster, err := startLocal(ctx, config, true)
	if err != nil {
		return err
	}
	defer stopCluster()
	nodes := each(cluster.Nodes, func(n *loopback.Node) string { return fmt.Sprintf("%s (pid %d)", n.Name, n.PID()) })
	stage("nodes joined: %s", strings.Join(nodes, ", "))
	stage("leader elected: %s", leader)
	if err := countWords(ctx, cluster.Client, dir, stage); ctx.Err() != nil {
		return errInterrupted
	} else if err != nil {
		return errors.New(originals.Replace(err.Error()))
	}
	counts, err := readTotals(filepath.Join(dir, "counts"))
	if err == nil {
		printTop(out, counts, int(c.Uint("top")))
	}
	return err
}

// gatherInput links the files into one folder, and returns a replacer that turns the links in a message back into their names.
func gatherInput(dir string, files []string) (*strings.Replacer, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return strings.NewReplacer(), os.WriteFile(filepath.Join(dir, "demo.txt"), demoText, 0o600)
	}
	var names []string
	for i, file := range files {
		if info, err := stat(file); err != nil {
			return nil, err
		} else if !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a regular file", file)
		}
		path, err := filepath.Abs(file)
		if err != nil {
			return nil, err
		}
		link := filepath.Join(dir, fmt.Sprintf("%06d%s", i, filepath.Ext(file)))
		if err := os.Symlink(path, link); err != nil {
			return nil, err
		}
		names = append(names, link, file)
	}
	return strings.NewReplacer(names...), nil
}

func countWords(ctx context.Context, api *client.Client, dir string, stage func(string, ...any)) error {
	file, err := specfile.Parse([]byte(demoSpec))
	if err == nil {
		err = components.Catalog().ResolvePaths(file, dir)
	}
	if err != nil {
		return err
	}
	spec, err := file.Marshal()
	if err != nil {
		return err
	}
	submitted, err := api.Submit(ctx, spec)
	if err != nil {
		return err
	}
	stage("submitted %s over HTTP: 5 spout, 8 split and 12 count tasks on 3 workers", submitted.Name)
	var workers []string
	var started, flowing bool
	var line progress
	t, err := api.Await(ctx, submitted.Name, func(t types.Topology) bool {
		if len(t.Workers) == file.Spec.Workers {
			workers = each(t.Workers, func(w types.Worker) string { return fmt.Sprintf("pid %d on %s", w.PID, w.Node) })
		}
		if !started && (workers != nil || t.Status == types.Finished) {
			started = true
			stage("workers started: %s", cmp.Or(strings.Join(workers, ", "), "3"))
		}
		if words := t.Component("count").Executed; flowing && !t.Ended() {
			line.show("        %s counted", counted(words, "word"))
		} else if !flowing && started && words > 0 {
			flowing = true
			stage("tuples flowing")
		}
		return t.Ended()
	})
	line.clear()
	if err != nil {
		return err
	}
	if t.Status != types.Finished {
		return fmt.Errorf("%s %s: %s", t.Name, t.Status, t.Reason)
	}
	stage("finished: %s acked, %s counted", counted(t.Component("lines").Acked, "line"), counted(t.Component("count").Executed, "word"))
	return nil
}

// readTotals takes the highest of each word's running totals.
func readTotals(dir string) (map[string]int, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	totals := map[string]int{}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".jsonl" {
			err = errors.Join(err, addTotals(totals, filepath.Join(dir, entry.Name())))
		}
	}
	return totals, err
}

func addTotals(totals map[string]int, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	for dec := json.NewDecoder(f); dec.More(); {
		var total struct {
			Word  string
			Count int
		}
		if err := dec.Decode(&total); err != nil {
			return fmt.Errorf("read %s: %w", path, err)
		}
		totals[total.Word] = max(totals[total.Word], total.Count)
	}
	return nil
}

func printTop(out io.Writer, counts map[string]int, n int) {
	if len(counts) == 0 {
		say(out, "\nthere are no words in the input")
		return
	}
	words := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], strings.Compare(a, b)) })
	if n > 0 {
		words = words[:min(n, len(words))]
	}
	say(out, "\ntop %d of %s:", len(words), counted(len(counts), "distinct word"))
	for _, word := range words {
		say(out, "%8d  %s", counts[word], word)
	}
}

const (
	demoDirPrefix = "gale-demo-"
	demoLock      = "demo.lock"
)

// makeDemoDir returns a temporary folder that is locked while this process lives. It first removes those of
// demos that were killed before they could clean up.
func makeDemoDir() (dir string, remove func(), err error) {
	removeAbandonedDemoDirs()
	dir, err = os.MkdirTemp("", demoDirPrefix)
	if err != nil {
		return "", nil, err
	}
	// The lock gets its name once it is held, so that no other demo finds it free.
	lock := flock.New(filepath.Join(dir, demoLock+".new"))
	remove = func() { removeDemoDir(dir, lock) }
	if err := errors.Join(lock.Lock(), os.Rename(lock.Path(), filepath.Join(dir, demoLock))); err != nil {
		remove()
		return "", nil, err
	}
	return dir, remove, nil
}

func removeDemoDir(dir string, lock *flock.Flock) {
	_ = os.RemoveAll(dir) // the next demo tries again
	lock.Close()
}

// removeAbandonedDemoDirs skips the folders that it cannot read or remove, which are other users'.
func removeAbandonedDemoDirs() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), demoDirPrefix) {
			continue
		}
		dir := filepath.Join(os.TempDir(), entry.Name())
		lock := flock.New(filepath.Join(dir, demoLock), flock.SetFlag(os.O_RDONLY))
		if abandoned, _ := lock.TryLock(); abandoned {
			removeDemoDir(dir, lock)
		}
	}
}
