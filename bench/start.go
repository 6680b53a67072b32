package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/internal/backoff"
)

// idleFor is how long the nodes are left alone before their memory is read.
const idleFor = 5 * time.Second

// startUp times a fresh `gale dev` and a first submit, and measures the memory of three idle nodes.
func (b *bench) startUp(ctx context.Context) error {
	measured := map[string][]float64{}
	for round := range b.Rounds {
		rig.Logf("start-up, round %d", round+1)
		if err := b.startUpOnce(ctx, func(name string, v float64) { measured[name] = append(measured[name], v) }); err != nil {
			return err
		}
	}
	b.Record("`gale dev` to its ready line", "%.2f s", measured["dev"], rig.Target{AtMost: 3})
	b.Record("submit of a spec to its first counted word", "%.2f s", measured["spec"], rig.Target{AtMost: 1})
	b.Record("upload and submit of a program to its first counted word", "%.2f s", measured["program"], rig.Target{AtMost: 1})
	b.Record("resident memory of three idle nodes together", "%.0f MiB", measured["memory"], rig.Target{AtMost: 120})
	return nil
}

func (b *bench) startUpOnce(ctx context.Context, record func(string, float64)) error {
	ready, err := b.devReady(ctx)
	if err != nil {
		return err
	}
	record("dev", ready.Seconds())
	c, err := b.cluster(ctx, 3)
	if err != nil {
		return err
	}
	defer c.Stop()
	backoff.Sleep(ctx, idleFor)
	mebibytes, err := residentMemory([]int{c.Nodes[0].PID(), c.Nodes[1].PID(), c.Nodes[2].PID()})
	if err != nil {
		return err
	}
	record("memory", mebibytes)
	spec := fmt.Appendf(nil, `{name: wordcount, workers: 3,
		spouts: [{id: lines, type: file, parallelism: 5, with: {path: %q}}],
		bolts: [{id: split, type: split, parallelism: 8, inputs: [{from: lines}]},
			{id: count, type: count, parallelism: 12, inputs: [{from: split, grouping: fields, fields: [word]}]}]}`, b.Text)
	for _, kind := range []string{"spec", "program"} {
		start := time.Now()
		if kind == "spec" {
			_, err = c.Client.Submit(ctx, spec)
		} else {
			_, err = c.Client.SubmitProgram(ctx, client.Program{Path: b.wordcount, Args: []string{b.Text}, Fresh: true})
		}
		if err != nil {
			return err
		}
		if _, err := rig.Await(ctx, c.Client, "wordcount", func(t types.Topology) bool { return t.Component("count").Executed > 0 }); err != nil {
			return err
		}
		record(kind, time.Since(start).Seconds())
		if err := kill(ctx, c.Client, "wordcount"); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) devReady(ctx context.Context) (time.Duration, error) {
	dir, err := os.MkdirTemp(b.Dir, "dev-")
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, rig.Timeout)
	defer cancel()
	dev := exec.CommandContext(ctx, b.gale, "dev", "--port", "0", "--data-dir", filepath.Join(dir, "data"))
	dev.Env, dev.Stderr = append(os.Environ(), "HOME="+dir, "XDG_CACHE_HOME="+dir), os.Stderr
	dev.Cancel = func() error { return dev.Process.Signal(syscall.SIGTERM) }
	out, err := dev.StdoutPipe()
	if err != nil {
		return 0, err
	}
	start := time.Now()
	if err := dev.Start(); err != nil {
		return 0, err
	}
	var took time.Duration
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "ready") {
			took = time.Since(start)
			cancel()
		}
	}
	if err := dev.Wait(); took == 0 {
		return 0, errors.Join(errors.New("gale dev never became ready"), err)
	}
	return took, nil
}

func residentMemory(pids []int) (mebibytes float64, err error) {
	for _, pid := range pids {
		out, err := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
		if err != nil {
			return 0, fmt.Errorf("ps: %w", err)
		}
		kibibytes, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
		if err != nil {
			return 0, err
		}
		mebibytes += kibibytes / 1024
	}
	return mebibytes, nil
}
