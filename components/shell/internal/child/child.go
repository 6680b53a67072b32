// Package child runs a process that, with all its descendants, cannot outlive this one.
//
// The process joins the group of a guard: a shell that waits on a pipe from this process. However this
// process ends, the pipe closes, and the guard kills the group.
package child

import (
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

//go:embed guard.sh
var guardScript string

// drainTimeout is how long the stderr of a dead child is read for, should a descendant keep it open.
const drainTimeout = 500 * time.Millisecond

// Process is a child and its guard.
type Process struct {
	// Folder is for the child's use, and is removed with it.
	Folder string
	// Stdin and Stdout are set by Start. Stdout ends when the child has exited and its output is read.
	Stdin  io.WriteCloser
	Stdout *Stdout

	mark      string
	guard     *exec.Cmd
	guardPipe io.Closer

	cmd    *exec.Cmd
	stderr *Log
	// exited is closed when the child has exited and its stderr has been read.
	exited chan struct{}
}

// New starts the guard and makes the folder. The caller must call Kill.
func New() (*Process, error) {
	folder, err := os.MkdirTemp("", "gale-shell-")
	if err == nil {
		folder, err = filepath.Abs(folder)
	}
	if err != nil {
		return nil, err
	}
	p := &Process{Folder: folder, mark: rand.Text()}
	if err := p.startGuard(); err != nil {
		return nil, errors.Join(fmt.Errorf("start its guard: %w", err), os.RemoveAll(folder))
	}
	return p, nil
}

func (p *Process) startGuard() (err error) {
	p.guard = exec.Command("/bin/sh", "-c", guardScript)
	// Its command line does not name Gale, so it survives if someone kills Gale's processes by name.
	p.guard.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH"), "folder=" + p.Folder, "mark=" + p.mark}
	p.guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.guardPipe, err = p.guard.StdinPipe()
	if err != nil {
		return err
	}
	armed, err := p.guard.StdoutPipe()
	if err != nil {
		return err
	}
	if err := p.guard.Start(); err != nil {
		return err
	}
	// Until it has set its traps, a signal to the group would end it.
	if _, err := armed.Read(make([]byte, 1)); err != nil {
		return errors.Join(err, p.guard.Wait())
	}
	return nil
}

// Start runs the command in dir. What it writes to stderr is logged.
func (p *Process) Start(argv []string, dir string, env []string, log *slog.Logger) error {
	p.exited, p.stderr = make(chan struct{}), NewLog(log, "stderr")
	cmd := &exec.Cmd{
		Args: argv, Dir: dir, Env: append(env, "GALE_CHILD="+p.mark), Stderr: p.stderr, WaitDelay: drainTimeout,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pgid: p.group()},
	}
	var err error
	cmd.Path, err = lookPath(argv[0], dir, cmd.Environ())
	if err != nil {
		return err
	}
	stdout, theirs, err := newStdout(p.exited)
	if err != nil {
		return err
	}
	defer theirs.Close()
	cmd.Stdout, p.Stdout = theirs, stdout
	p.Stdin, err = cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd = cmd
	go func() {
		_ = cmd.Wait() // the state says more
		p.stderr.Flush()
		close(p.exited)
	}()
	return nil
}

// lookPath finds a program as a shell in dir would, on the child's PATH and not this process's.
func lookPath(program, dir string, env []string) (string, error) {
	if strings.Contains(program, "/") {
		return program, nil
	}
	var folders []string
	for _, entry := range env {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			folders = filepath.SplitList(path)
		}
	}
	for _, folder := range folders {
		if !filepath.IsAbs(folder) {
			folder = filepath.Join(dir, folder)
		}
		path, err := filepath.Abs(filepath.Join(folder, program))
		if err != nil {
			return "", err
		}
		if _, err := exec.LookPath(path); err == nil {
			return path, nil
		}
	}
	if strings.Contains(program, " ") {
		return "", fmt.Errorf("%q is not on the PATH; each argument is an item of its own, as in [python3, split.py]", program)
	}
	return "", fmt.Errorf("%q is not on the PATH; a program in the working directory is written ./%s", program, program)
}

// group returns the process group's id, which is not reused before the guard has been waited for.
func (p *Process) group() int { return p.guard.Process.Pid }

// Await reports whether the child exits within a time.
func (p *Process) Await(limit time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(limit):
		return false
	}
}

// Terminate sends SIGTERM to the child and its descendants.
func (p *Process) Terminate() { _ = syscall.Kill(-p.group(), syscall.SIGTERM) } // it fails only if they are gone

// Kill ends the child and its descendants, and waits for that. Stdout is left for its reader to finish and close.
func (p *Process) Kill() {
	_ = syscall.Kill(-p.group(), syscall.SIGCONT) // a stopped guard would do nothing
	p.guardPipe.Close()
	_ = p.guard.Wait() // it kills itself
	if p.cmd != nil {
		_ = p.cmd.Process.Kill() // in case it has left the group
		<-p.exited
	} else if p.Stdout != nil {
		p.Stdout.Close()
	}
	_ = os.RemoveAll(p.Folder) // in case the guard was killed
}

// Status says how a child that has exited did so, as in "exit status 1".
func (p *Process) Status() string { return p.cmd.ProcessState.String() }

// Stderr returns the end of what a child that has exited wrote to stderr.
func (p *Process) Stderr() string { return p.stderr.Tail() }

// CPU returns the processor time that the child and its descendants have used.
func (p *Process) CPU() time.Duration { return groupCPU(p.group()) }
