package shell_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"testing"

	"github.com/galestream/gale/components/shell"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/job/local"
)

func TestStrayOutputGoesToTheLog(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		command string
		find    func() error
		factor  int64
	}{
		"gale":    {"python3 noisy.py gale", func() error { return nil }, 1},
		"pystorm": {"python3 noisy.py pystorm", findPystorm, 1},
		"node":    {"node noisy.js", findNode, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			need(t, name, c.find)
			r := newRig(t).numbers(300)
			wantClean(t, r.through(shell.Bolt{Command: []string{"sh", "-c", "printf 'from a wrapper'; exec " + c.command}}).run())
			if r.sum() != c.factor*300*299/2 {
				t.Errorf("the sum is %d", r.sum())
			}
			wantText(t, r.logged(), "from a wrapper", "a banner", `\"level\":`, "no newline {", "working on", "from=stdout")
		})
	}
}

// failure runs a topology that must fail, and returns why.
func (r *rig) failure() string {
	r.t.Helper()
	r.Config.MessageTimeout = seconds(2) // which shortens the wait for a set-up
	top, err := r.Build()
	if err != nil {
		r.t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), waitLimit)
	defer cancel()
	_, err = local.Run(ctx, top, local.Options{Log: slog.New(slog.DiscardHandler)})
	return fmt.Sprint(err)
}

func TestAProgramThatCannotStartFailsTheTopology(t *testing.T) {
	t.Parallel()
	for want, bolt := range map[string]shell.Bolt{
		"is not on the PATH; a program in the working directory is written ./components.py": {Command: []string{"components.py"}},
		"No module named 'absent'": {Command: []string{"python3", "-c", "import absent"}},
		`exit status 0, and had not answered the handshake; its stdout ends with "usage: tool"`: {Command: []string{"echo", "usage: tool"}},
		"which is not a multilang message": {Command: []string{"cat"}},
		"did not start within 1s":          {Command: []string{"sleep", "600"}, Timeout: seconds(0.1)},
		"TypeError":                        {Command: ours("Echo"), Conf: map[string]any{"start": "soon"}},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			wantText(t, newRig(t).numbers(1).through(bolt).failure(), "child: its program does not start", want)
		})
	}
	for name, spout := range map[string]func(*testing.T) shell.Spout{
		"open": func(*testing.T) shell.Spout {
			return shell.Spout{Command: ours("Broken"), Conf: map[string]any{"in": "open"}}
		},
		"next": func(*testing.T) shell.Spout {
			return shell.Spout{Command: ours("Broken"), Conf: map[string]any{"in": "next"}, Timeout: seconds(0.5)}
		},
		"pystorm": func(t *testing.T) shell.Spout {
			return shell.Spout{Command: pystorm(t, "Broken"), Timeout: seconds(0.5)}
		},
	} {
		t.Run("a spout in "+name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).spout(spout(t))
			r.BoltFunc("sink", r.collect).Shuffle("source")
			wantText(t, r.failure(), "source: its program does not start", "Traceback")
		})
	}
}

// flaky is a command that fails when it is run for the times that a pattern matches, counting from 0.
func flaky(dir, times string) []string {
	const script = `n=$(ls "$0" | wc -l); touch "$0/$$"; case $((n)) in %s) exit 1;; esac; exec python3 components.py Echo`
	return []string{"sh", "-c", fmt.Sprintf(script, times), dir}
}

func TestAProgramThatHasWorkedIsStartedForAsLongAsItTakes(t *testing.T) {
	t.Parallel()
	r := newRig(t).numbers(10)
	r.through(shell.Bolt{Command: flaky(t.TempDir(), "0|2|3|4"), Conf: map[string]any{"mischief": "exit"}}).run()
	r.wantNumbers(10)
}

func TestAnOutageAtTheStartIsWaitedOut(t *testing.T) {
	t.Parallel()
	t.Run("in the set-up", func(t *testing.T) {
		t.Parallel()
		r := newRig(t).numbers(10)
		r.Config.MessageTimeout = seconds(60)
		r.through(shell.Bolt{Command: flaky(t.TempDir(), "0|1|2")}).run()
		r.wantNumbers(10)
	})
	t.Run("in next", func(t *testing.T) {
		t.Parallel()
		r := newRig(t).spout(shell.Spout{Command: ours("Unlucky"), Conf: map[string]any{"count": 10}})
		r.Config.MessageTimeout = seconds(2)
		r.BoltFunc("sink", r.collect).Shuffle("source")
		r.run()
		r.wantNumbers(10)
	})
}

func TestAFirstRecordThatKillsEveryChildIsADeadLetter(t *testing.T) {
	t.Parallel()
	r := newRig(t).numbers(3).through(shell.Bolt{Command: ours("Echo"), Conf: map[string]any{"mischief": "exit", "always": []any{0}}})
	r.Config.MaxAttempts = 3
	if dead := r.run().Dead; dead != 1 {
		t.Errorf("there are %d dead letters", dead)
	}
	r.wantNumbers(3, 0)
}

func TestTheChildrenOfOneExecutorStartTogether(t *testing.T) {
	t.Parallel()
	// Each waits for all. One after another, they would take longer than the test may.
	const script = `touch "$0/$$"; while [ $(ls "$0" | wc -l) -lt 8 ]; do sleep 0.1; done; exec python3 components.py Echo`
	r := newRig(t).numbers(10)
	r.Config.MessageTimeout = seconds(60)
	r.UseBolt("child", shell.Bolt{Command: []string{"sh", "-c", script, t.TempDir()}, Fields: []string{"n"}}).Tasks(8).Shuffle("source")
	wantClean(t, r.run())
}

func TestARestartedTaskWaitsForItsProgram(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	d, err := jobtest.UseBolt(shell.Bolt{Command: flaky(dir, "*")}, jobtest.From("source", "n"), jobtest.Restarted())
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	newRig(t).await("a fourth child", func() bool {
		children, _ := os.ReadDir(dir)
		return len(children) >= 4
	})
}
