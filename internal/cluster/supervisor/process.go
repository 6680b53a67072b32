package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/workerdir"
)

const (
	// adoptedPoll is how often a process that is not the supervisor's child is checked on.
	adoptedPoll = 100 * time.Millisecond
	// shownOutput is how much of a dead worker's log reaches the status.
	shownOutput = 4 << 10
)

// Subprocesses launches each worker as a process in a session of its own.
type Subprocesses struct {
	// Command returns the program and arguments that run a job's workers.
	Command func(ctx context.Context, job fsm.Job) (path string, args []string, err error)
}

// Launch implements Launcher.
func (l Subprocesses) Launch(ctx context.Context, job fsm.Job, boot control.Boot) (Process, error) {
	path, args, err := l.Command(ctx, job)
	if err != nil {
		return nil, err
	}
	// A program that keeps dying as it starts never gets to rotate its own log.
	if info, err := os.Stat(workerdir.Log(boot.Dir)); err == nil && info.Size() >= workerdir.LogLimit {
		if err := workerdir.RotateLog(boot.Dir); err != nil {
			return nil, err
		}
	}
	// The log is a file because a pipe would kill the worker with its supervisor.
	log, err := workerdir.OpenLog(boot.Dir)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	logStart, _ := log.Seek(0, io.SeekEnd) // at worst the status shows more of the log
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := &exec.Cmd{
		Path: path, Args: append([]string{path}, args...), Dir: boot.Dir, Env: control.Environment(control.WorkerRole),
		Stdout: log, Stderr: log, ExtraFiles: []*os.File{theirs}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		ours.Close()
		return nil, err
	}
	go func() {
		defer ours.Close()
		_ = json.NewEncoder(ours).Encode(boot) // it fails only if the worker has exited, which Wait reports
	}()
	c := &child{process: cmd.Process, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the state says more
		killGroup(cmd.Process.Pid)
		c.exit = exitOf(cmd.ProcessState, boot.Dir, logStart)
		close(c.done)
	}()
	return c, nil
}

// killGroup ends a worker together with what it started. The id of a group is not reused while it has members.
func killGroup(pid int) { _ = syscall.Kill(-pid, syscall.SIGKILL) }

func exitOf(state *os.ProcessState, dir string, logStart int64) Exit {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return Exit{Killed: status.Signal() == syscall.SIGKILL, Cause: "ended on " + state.String()}
	}
	return Exit{Cause: "ended with " + state.String(), Output: logSince(dir, logStart)}
}

// logSince returns the most useful part of what a worker logged: the start of a crash dump, or else the end.
func logSince(dir string, start int64) string {
	f, err := os.Open(workerdir.Log(dir))
	if err != nil {
		return ""
	}
	defer f.Close()
	end, _ := f.Seek(0, io.SeekEnd)
	if start > end {
		start = 0
	}
	start = max(start, end-1<<20)
	text, _ := io.ReadAll(io.NewSectionReader(f, start, end-start))
	text = append([]byte{'\n'}, text...)
	from := max(bytes.LastIndex(text, []byte("\npanic: ")), bytes.LastIndex(text, []byte("\nfatal error: ")))
	if from < 0 {
		from = max(0, len(text)-shownOutput)
	}
	return strings.ToValidUTF8(strings.TrimSpace(string(text[from:min(len(text), from+shownOutput)])), "")
}

type child struct {
	process *os.Process
	done    chan struct{}
	exit    Exit
}

func (c *child) PID() int { return c.process.Pid }

// A signal fails only if the process is gone.
func (c *child) Terminate() { _ = c.process.Signal(syscall.SIGTERM) }
func (c *child) Kill()      { _ = c.process.Kill() }

func (c *child) Wait(ctx context.Context) Exit {
	select {
	case <-c.done:
		return c.exit
	case <-ctx.Done():
		return Exit{}
	}
}

// Adopt implements Launcher.
func (Subprocesses) Adopt(dir string) (Process, control.Identity) {
	pid, id := workerdir.Holder(dir)
	if pid <= 0 {
		return nil, id
	}
	return adopted{pid, dir}, id
}

// adopted is a worker that another daemon started. Its lock is checked before each signal, so that a
// reused pid is never hit.
type adopted struct {
	pid int
	dir string
}

func (a adopted) PID() int   { return a.pid }
func (a adopted) Terminate() { a.signal(syscall.SIGTERM) }
func (a adopted) Kill()      { a.signal(syscall.SIGKILL) }

func (a adopted) alive() bool {
	pid, _ := workerdir.Holder(a.dir)
	return pid == a.pid
}

func (a adopted) signal(sig syscall.Signal) {
	if a.alive() {
		_ = syscall.Kill(a.pid, sig) // it fails only if the process is gone
	}
}

func (a adopted) Wait(ctx context.Context) Exit {
	for a.alive() {
		if !backoff.Sleep(ctx, adoptedPoll) {
			return Exit{}
		}
	}
	killGroup(a.pid)
	return Exit{Killed: true, Cause: "ended", Output: logSince(a.dir, 0)}
}
