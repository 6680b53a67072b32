package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/galestream/gale/internal/network"
)

// shell runs commands in a sandbox, as a user who has set the variables in env.
type shell struct {
	sandbox
	t   *testing.T
	env []string
}

func newShell(t *testing.T) shell {
	t.Helper()
	s, err := newSandbox()
	check(t, err)
	t.Cleanup(func() {
		if err := s.audit(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log(s.logs(func(string) bool { return false }))
		}
		check(t, os.RemoveAll(string(s)))
	})
	return shell{sandbox: s, t: t}
}

// with returns the shell with more variables, each as NAME=VALUE.
func (sh shell) with(env ...string) shell {
	sh.env = slices.Concat(sh.env, env)
	return sh
}

// write makes a file in the sandbox, and returns its path.
func (sh shell) write(name, text string) string {
	sh.t.Helper()
	check(sh.t, os.MkdirAll(filepath.Dir(sh.path(name)), 0o700))
	check(sh.t, os.WriteFile(sh.path(name), []byte(text), 0o600))
	return sh.path(name)
}

// freePort returns the first of nine ports that are the test's own.
func (sh shell) freePort() int {
	sh.t.Helper()
	port, release, err := network.ReserveBlock()
	check(sh.t, err)
	sh.t.Cleanup(release)
	return port
}

// ok runs gale, wants it to succeed, and returns its output.
func (sh shell) ok(args ...string) string {
	sh.t.Helper()
	return sh.start(args...).exits(0).stdout()
}

// fails runs gale, wants an exit status, and returns its standard error.
func (sh shell) fails(status int, args ...string) string {
	sh.t.Helper()
	return sh.start(args...).exits(status).stderr()
}

// ask runs gale with --json.
func ask[Reply any](sh shell, args ...string) (reply Reply) {
	sh.t.Helper()
	check(sh.t, json.Unmarshal([]byte(sh.ok(append(args, "--json")...)), &reply))
	return reply
}

// start runs gale in the background. If it still runs when the test ends, it gets SIGTERM.
func (sh shell) start(args ...string) *command {
	sh.t.Helper()
	return sh.startProgram(sh.path("gale"), args...)
}

func (sh shell) startProgram(program string, args ...string) *command {
	sh.t.Helper()
	c := &command{t: sh.t, cmd: exec.Command(program, args...), done: make(chan struct{})}
	output := func() *os.File {
		f, err := os.CreateTemp(string(sh.sandbox), "output-")
		check(sh.t, err)
		return f
	}
	c.out, c.err = output(), output()
	defer c.out.Close()
	defer c.err.Close()
	c.cmd.Dir, c.cmd.Env = string(sh.sandbox), slices.Concat(os.Environ(), sh.variables(), sh.env)
	c.cmd.Stdout, c.cmd.Stderr, c.cmd.SysProcAttr = c.out, c.err, &syscall.SysProcAttr{Setpgid: true}
	check(sh.t, c.cmd.Start())
	go func() {
		_ = c.cmd.Wait() // exits judges the state
		close(c.done)
	}()
	sh.t.Cleanup(func() {
		if c.ended() {
			return
		}
		c.signal(syscall.SIGTERM)
		if !poll(c.ended) {
			sh.t.Error("a command outlasted SIGTERM")
		}
		if sh.t.Failed() {
			sh.t.Log(c)
		}
	})
	return c
}

// command is a process in a group of its own, as a terminal's job is.
type command struct {
	t        *testing.T
	cmd      *exec.Cmd
	out, err *os.File
	done     chan struct{}
}

func (c *command) stdout() string { return contents(c.out.Name()) }
func (c *command) stderr() string { return contents(c.err.Name()) }

func (c *command) String() string {
	line, out := strings.Join(c.cmd.Args[1:], " "), c.stdout()
	return "`" + filepath.Base(c.cmd.Path) + " " + line[:min(len(line), 300)] + "`, which printed:\n" + out[:min(len(out), 4000)] + c.stderr()
}

func (c *command) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// signal goes to the whole group, as Ctrl-C does.
func (c *command) signal(sig syscall.Signal) *command {
	if !c.ended() {
		_ = syscall.Kill(-c.cmd.Process.Pid, sig) // it may have just ended
	}
	return c
}

// killed is the exit status of a process that a signal ended.
const killed = -1

// exits waits for the command to end with a status.
func (c *command) exits(status int) *command {
	c.t.Helper()
	return c.exitsWithin(waitLimit, status)
}

func (c *command) exitsWithin(limit time.Duration, status int) *command {
	c.t.Helper()
	select {
	case <-c.done:
	case <-time.After(limit):
		c.t.Fatalf("gave up waiting for the end of %v", c)
	}
	if got := c.cmd.ProcessState.ExitCode(); got != status {
		c.t.Fatalf("exit status %d, not %d, from %v", got, status, c)
	}
	return c
}

// prints waits for a pattern on either output, and returns its submatches.
func (c *command) prints(pattern string) (match []string) {
	c.t.Helper()
	re := regexp.MustCompile("(?m)" + pattern)
	poll(func() bool {
		ended := c.ended()
		match = re.FindStringSubmatch(c.stdout() + c.stderr())
		return match != nil || ended
	})
	if match == nil {
		c.t.Fatalf("nothing like %q came from %v", pattern, c)
	}
	return match
}
