// Package daemon runs a database server for a test or a benchmark, in a way that cannot outlive it.
package daemon

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/subprocess"
)

// timeout bounds a server's start, and its stop.
const timeout = 3 * time.Minute

// Daemon is a server that can be stopped and started again. It is not safe for concurrent use.
type Daemon struct {
	// Dir holds the server's files and its log.
	Dir string
	// Port is the first of nine ports on 127.0.0.1 that are reserved for it.
	Port int
	// Command returns what to run, and Ready returns nil once that takes calls. Set both before Start.
	Command func() *exec.Cmd
	Ready   func(context.Context) error

	abort        syscall.Signal
	releasePorts func()
	// The watchdog ends the server, and removes Dir, if this process dies.
	server, watchdog *subprocess.Process
}

// SkipUnlessAll skips a test that needs a server, unless TEST_ALL is 1.
func SkipUnlessAll(t testing.TB, server string) {
	t.Helper()
	if os.Getenv("TEST_ALL") != "1" {
		t.Skipf("needs %s; run make test-all", server)
	}
}

// New reserves ports and a temporary folder. abort is the signal that ends the server, and its children, at once.
func New(name string, abort syscall.Signal) (*Daemon, error) {
	port, release, err := network.ReserveBlock()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "gale-"+name+"-")
	if err != nil {
		release()
		return nil, err
	}
	return &Daemon{Dir: dir, Port: port, abort: abort, releasePorts: release}, nil
}

// Start returns once the server is ready. After a Stop, the server has the same ports and data as before.
func (d *Daemon) Start() error {
	if d.server != nil {
		return nil
	}
	logPath := filepath.Join(d.Dir, "server.log")
	if err := d.launch(logPath); err != nil {
		d.Stop()
		log, _ := os.ReadFile(logPath) // there may be none yet
		return fmt.Errorf("the server did not start: %w\n%s", err, log[max(0, len(log)-4000):])
	}
	return nil
}

func (d *Daemon) launch(logPath string) (err error) {
	server := d.Command()
	server.Dir = d.Dir
	d.server, err = subprocess.Start(server, logPath)
	if err != nil {
		return err
	}
	watchdog := exec.Command("sh", "-c", `read -r line; kill -"$1" "$2"; kill -CONT "$2"; sleep 1; rm -rf "$3"`,
		"watchdog", strconv.Itoa(int(d.abort)), strconv.Itoa(d.server.Pid), d.Dir)
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	d.watchdog, err = subprocess.Start(watchdog, logPath)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	for {
		err := d.Ready(ctx)
		if err == nil || !d.server.Running() || !backoff.Sleep(ctx, 50*time.Millisecond) {
			return err
		}
	}
}

// Freeze suspends the server's process, but not its children. Its connections stay open, and get no answer.
func (d *Daemon) Freeze() { d.signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (d *Daemon) Thaw() { d.signal(syscall.SIGCONT) }

func (d *Daemon) signal(s syscall.Signal) {
	if d.server != nil {
		_ = d.server.Signal(s) // it fails only if the process has gone
	}
}

// Stop ends the server as a crash would, and waits until it is gone.
func (d *Daemon) Stop() {
	d.signal(d.abort)
	d.Thaw() // A frozen process handles no signal.
	if d.server != nil {
		d.server.KillAfter(timeout)
	}
	if d.watchdog != nil {
		d.watchdog.KillAfter(0)
	}
	d.server, d.watchdog = nil, nil
}

// Restart is Stop and then Start.
func (d *Daemon) Restart() error {
	d.Stop()
	return d.Start()
}

// Close ends the server, and removes its files.
func (d *Daemon) Close() {
	d.Stop()
	d.releasePorts()
	_ = os.RemoveAll(d.Dir) // it is a temporary folder
}
