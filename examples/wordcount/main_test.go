package main

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/proctest"
)

var countLine = regexp.MustCompile(`(?m)^\S+ \d+$`)

func wantCounts(t *testing.T, output string, want ...string) {
	t.Helper()
	if got := slices.Sorted(slices.Values(countLine.FindAllString(output, -1))); !slices.Equal(got, want) {
		t.Errorf("counted %q, want %q", got, want)
	}
}

func TestWordCount(t *testing.T) {
	program := proctest.Build(t, "github.com/galestream/gale/examples/wordcount")
	file := filepath.Join(t.TempDir(), "text")
	if err := os.WriteFile(file, []byte(strings.Repeat("north wind\n\nsouth  wind\n", 1000)), 0o600); err != nil {
		t.Fatal(err)
	}
	inFile := []string{"north 1000", "south 1000", "wind 2000"}

	t.Run("with no arguments", func(t *testing.T) {
		wantCounts(t, proctest.Output(t, proctest.Command(t, program)), "blows 1", "drops 1", "falls 1", "rain 1", "the 3", "wind 2")
	})
	t.Run("with a file", func(t *testing.T) {
		wantCounts(t, proctest.Output(t, proctest.Command(t, program, file)), inFile...)
	})
	t.Run("with a missing file", func(t *testing.T) {
		if out, err := proctest.Command(t, program, file+".gone").CombinedOutput(); err == nil || !strings.Contains(string(out), "text.gone") {
			t.Errorf("got %v:\n%s", err, out)
		}
	})
	t.Run("on a cluster", func(t *testing.T) {
		config := loopback.Config{Binary: proctest.Build(t, "github.com/galestream/gale"), Nodes: 3, Dir: t.TempDir(), Secret: rand.Text()}
		cluster, err := loopback.Start(config)
		if err != nil {
			t.Fatal(err)
		}
		defer cluster.Stop()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := cluster.AwaitReady(ctx); err != nil {
			t.Fatal(err)
		}
		submit := proctest.Command(t, config.Binary, "submit", program, "--wait", "--", file)
		submit.Env = append(submit.Env, "GALE_ADDR="+strings.Join(cluster.URLs(), ","), "GALE_SECRET="+config.Secret)
		proctest.Output(t, submit)
		wantCounts(t, workerLogs(t, config.Dir), inFile...)
	})
}

func workerLogs(t *testing.T, dir string) (text string) {
	logs, err := filepath.Glob(filepath.Join(dir, "*", "workers", "*", "worker.log"))
	if err != nil {
		t.Fatal(err)
	}
	for _, log := range logs {
		data, err := os.ReadFile(log)
		if err != nil {
			t.Fatal(err)
		}
		text += string(data)
	}
	return text
}
