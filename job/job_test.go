package job_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/proctest"
)

const programPackage = "github.com/galestream/gale/job/testdata/program"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEnding(t *testing.T, cmd *exec.Cmd, status int, text string) {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status || !strings.Contains(string(out), text) {
		t.Errorf("%v: got %v, want status %d and %q in:\n%s", cmd, err, status, text, out)
	}
}

// watched is a running program, which its command's deadline keeps from blocking a read for ever.
type watched struct {
	*exec.Cmd
	t     *testing.T
	lines *bufio.Scanner
}

func watch(t *testing.T, cmd *exec.Cmd) watched {
	out, err := cmd.StdoutPipe()
	check(t, err)
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	return watched{cmd, t, bufio.NewScanner(out)}
}

func (w watched) await(text string) {
	w.t.Helper()
	for w.lines.Scan() {
		if strings.Contains(w.lines.Text(), text) {
			return
		}
	}
	w.t.Fatalf("the output ended without %q: %v", text, w.Wait())
}

func TestMainRunsLocally(t *testing.T) {
	program := proctest.Build(t, programPackage)

	t.Run("quietly", func(t *testing.T) {
		cmd := proctest.Command(t, program, "plain")
		cmd.Env = append(cmd.Env, "GALE_DEBUG=0")
		if out, err := cmd.CombinedOutput(); err != nil || string(out) != "0\n1\n2\n" {
			t.Errorf("got %v:\n%s", err, out)
		}
	})
	t.Run("printing each emit", func(t *testing.T) {
		cmd := proctest.Command(t, program, "plain")
		cmd.Env = append(cmd.Env, "GALE_DEBUG=1")
		wantEnding(t, cmd, 0, "{n=2}")
	})
	t.Run("and says what went wrong", func(t *testing.T) {
		poisoned := proctest.Command(t, program, "poison")
		poisoned.Dir = t.TempDir()
		wantEnding(t, poisoned, 3, "1 dead letter is in "+poisoned.Dir+"/gale-dead-letters/dead-letters-")
		wantEnding(t, proctest.Command(t, program, "fatal"), 1, "error: sink: no such table")
		wantEnding(t, proctest.Command(t, program, "invalid"), 1, "nowhere")
	})
	t.Run("until a signal", func(t *testing.T) {
		w := watch(t, proctest.Command(t, program, "endless"))
		w.await("2")
		check(t, w.Process.Signal(syscall.SIGINT))
		check(t, w.Wait())
	})
	t.Run("until a second signal if records are pending", func(t *testing.T) {
		w := watch(t, proctest.Command(t, program, "holding"))
		for _, cue := range []string{"2", "signal again"} {
			w.await(cue)
			check(t, w.Process.Signal(syscall.SIGTERM))
		}
		w.await("stopped with records still pending")
		if err := w.Wait(); w.ProcessState.ExitCode() != 1 {
			t.Errorf("it ended with %v", err)
		}
	})
}

func TestAProgramSubmitsItself(t *testing.T) {
	program := proctest.Build(t, programPackage)
	config := loopback.Config{Binary: proctest.Build(t, "github.com/galestream/gale"), Nodes: 1, Dir: t.TempDir(), Secret: rand.Text()}
	cluster, err := loopback.Start(config)
	check(t, err)
	defer cluster.Stop()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	_, err = cluster.AwaitReady(ctx)
	check(t, err)
	submit := func(t *testing.T, mode string) *exec.Cmd {
		cmd := proctest.Command(t, program, mode, "submit")
		cmd.Env = append(cmd.Env, "GALE_ADDR="+cluster.URLs()[0], "GALE_SECRET="+config.Secret)
		return cmd
	}
	ending := func(t *testing.T, mode string) types.Topology {
		name := strings.TrimSpace(proctest.Output(t, submit(t, mode)))
		status, err := cluster.Client.Await(ctx, name, types.Topology.Ended)
		check(t, err)
		return status
	}

	t.Run("and is its own worker", func(t *testing.T) {
		if got := ending(t, "plain"); got.Status != types.Finished || got.Component("sink").Acked != 3 {
			t.Errorf("got %+v", got)
		}
	})
	t.Run("and fails if its worker builds another graph", func(t *testing.T) {
		got := ending(t, "fickle")
		if got.Status != types.Failed || !strings.Contains(got.Reason, "different topology") || !strings.Contains(got.Reason, "surprise") {
			t.Errorf("got %+v", got)
		}
	})
	t.Run("unless it is invalid", func(t *testing.T) {
		wantEnding(t, submit(t, "invalid"), 1, "nowhere")
	})
}
