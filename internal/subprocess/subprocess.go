// Package subprocess runs the servers that Gale's tools, tests and benchmarks start, such as nodes and databases.
package subprocess

import (
	"io"
	"os"
	"os/exec"
	"time"
)

// Process is a child process whose output goes to a log file.
type Process struct {
	*os.Process
	// Stdin is the pipe to its standard input. The pipe also closes when this process dies, so a child that exits
	// at the end of its input cannot be left behind.
	Stdin io.Closer
	// Exited is closed once it has exited.
	Exited <-chan struct{}
}

// Start starts cmd, and appends its output to the file at logPath.
func Start(cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the log has the reason
		close(exited)
	}()
	return &Process{cmd.Process, stdin, exited}, nil
}

// Running reports whether it has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.Exited:
		return false
	default:
		return true
	}
}

// KillAfter gives it some time to exit, kills it if it has not, and returns once it is gone.
func (p *Process) KillAfter(grace time.Duration) {
	timer := time.AfterFunc(grace, func() { _ = p.Kill() }) // it fails only if the process has gone
	defer timer.Stop()
	<-p.Exited
}
