// Package daemon runs a database server for a test or a benchmark, in a way that cannot outlive it.
package daemon

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const patience = time.Minute

// Daemon is a server that can be stopped and started again. It is not safe for concurrent use.
type Daemon struct {
	// Dir holds the server's files and its log. Close removes it.
	Dir string
	// Command returns what to run, and Ready whether that takes calls.
	Command func() *exec.Cmd
	Ready   func() error
	// Abort is the signal that ends the server, and its children, at once.
	Abort syscall.Signal

	server, guard *exec.Cmd
	exited        chan struct{}
}

// FreePort returns a port on 127.0.0.1 that nothing listens on.
func FreePort() (int, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}

// Start returns once the server is ready. It tries a few times, since another process may have the port for a moment.
func (d *Daemon) Start() (err error) {
	for try := 0; d.server == nil && try < 5; try++ {
		time.Sleep(time.Duration(try) * 200 * time.Millisecond)
		err = d.launch()
		if err == nil {
			err = d.await()
		}
		if err != nil {
			d.Stop(d.Abort)
		}
	}
	if err != nil {
		log, _ := os.ReadFile(d.logPath()) // there may be none yet
		return fmt.Errorf("the server did not start: %w\n%s", err, log[max(0, len(log)-2000):])
	}
	return nil
}

func (d *Daemon) logPath() string { return filepath.Join(d.Dir, "server.log") }

func (d *Daemon) launch() error {
	log, err := os.OpenFile(d.logPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	server := d.Command()
	server.Dir, server.Stdout, server.Stderr = d.Dir, log, log
	if err := server.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = server.Wait() // the log says why it ended
		close(exited)
	}()
	// The guard's input ends when this process does, however that happens.
	guard := exec.Command("sh", "-c", `read -r line; kill -"$1" "$2"; sleep 1; rm -rf "$3"`,
		"guard", strconv.Itoa(int(d.Abort)), strconv.Itoa(server.Process.Pid), d.Dir)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	d.server, d.guard, d.exited = server, guard, exited
	if _, err := guard.StdinPipe(); err != nil {
		return err
	}
	return guard.Start()
}

func (d *Daemon) await() error {
	for deadline := time.Now().Add(patience); ; {
		err := d.Ready()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		select {
		case <-d.exited:
			return errors.New("it exited")
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Stop sends a signal, and waits until the server has ended.
func (d *Daemon) Stop(signal syscall.Signal) {
	if d.server == nil {
		return
	}
	// Errors here mean that the process has ended already.
	_ = d.server.Process.Signal(signal)
	select {
	case <-d.exited:
	case <-time.After(patience):
		_ = d.server.Process.Kill()
		<-d.exited
	}
	if d.guard.Process != nil {
		_ = d.guard.Process.Kill()
		_ = d.guard.Wait()
	}
	d.server = nil
}

// Close ends the server, and removes its files.
func (d *Daemon) Close() error {
	d.Stop(d.Abort)
	return os.RemoveAll(d.Dir)
}
