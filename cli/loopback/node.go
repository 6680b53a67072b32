package loopback

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/galestream/gale/api"
	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/cluster"
	"github.com/galestream/gale/internal/network"
)

// stopLimit covers a node's own stop and the grace that it gives its workers.
const stopLimit = 15 * time.Second

// Node is one node of a Cluster. Its exported fields may be changed while it is not running.
type Node struct {
	Name string
	// Dir is its data directory.
	Dir    string
	Port   int
	Join   []string
	Expect int
	// Args are added to its command line, after the cluster's.
	Args []string

	config *Config
	token  string
	// firstWorkerPort is 0 unless the cluster is Breakable.
	firstWorkerPort int

	mu      sync.Mutex
	process *os.Process
	leash   io.Closer
	exited  chan struct{}
}

// Addr is the address of its API.
func (n *Node) Addr() string { return net.JoinHostPort(n.config.Host, strconv.Itoa(n.Port)) }

// Client returns an admin's client that calls this node alone.
func (n *Node) Client() (*client.Client, error) {
	return client.New(client.Config{URLs: []string{api.URL(n.Addr())}, Token: n.token, CA: n.config.ca})
}

// Log is the file that it logs to.
func (n *Node) Log() string { return filepath.Join(n.config.Dir, n.Name+".log") }

// LastWords returns the last line of its log.
func (n *Node) LastWords() string {
	text, err := os.ReadFile(n.Log())
	if err != nil {
		return err.Error()
	}
	return lastLine(string(text))
}

// Start starts the node's process, which must not be running.
func (n *Node) Start() error {
	if err := os.MkdirAll(n.config.Dir, 0o700); err != nil {
		return err
	}
	log, err := os.OpenFile(n.Log(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	args := []string{"node", "--leashed", "--name", n.Name, "--data-dir", n.Dir, "--bind", n.config.Host, "--port", strconv.Itoa(n.Port)}
	if len(n.Join) > 0 {
		args = append(args, "--join", strings.Join(n.Join, ","), "--expect", strconv.Itoa(n.Expect))
	}
	env := []string{"GALE_SECRET=" + n.config.Secret}
	if n.config.Breakable {
		args = append(args, "--worker-ports", fmt.Sprintf("%d-%d", n.firstWorkerPort, n.firstWorkerPort+usablePorts-1))
		env = append(env, network.ChaosVariable+"="+n.cutFile())
	}
	cmd := exec.Command(n.config.Binary, slices.Concat(args, n.config.Args, n.Args)...)
	cmd.Env = slices.Concat(os.Environ(), n.config.Env, env)
	// In a session of its own it leaves a terminal's Ctrl-C to the process that started it, and gets as
	// much CPU as each worker does where the kernel shares it out by session.
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
	leash, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the log has the reason
		close(exited)
	}()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.process, n.leash, n.exited = cmd.Process, leash, exited
	return nil
}

func (n *Node) everStarted() bool { return n.Exited() != nil }

// Exited returns a channel that is closed when the latest process exits. It is nil before the first Start.
func (n *Node) Exited() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.exited
}

// Running reports whether the node has a process.
func (n *Node) Running() bool {
	select {
	case <-n.Exited():
		return false
	default:
		return n.everStarted()
	}
}

// PID is that of the latest process, or 0.
func (n *Node) PID() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process == nil {
		return 0
	}
	return n.process.Pid
}

// Workers returns the topology ids of the node's live worker processes, by pid, whether or not the node runs.
func (n *Node) Workers() map[int]string { return cluster.WorkerProcesses(n.Dir) }

// Signal signals the node's process, if it has one, and none of its workers.
func (n *Node) Signal(sig syscall.Signal) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil {
		_ = n.process.Signal(sig) // it fails only if the process is gone
	}
}

// Kill is kill -9, and waits for the process to be gone.
func (n *Node) Kill() {
	if n.Running() {
		n.Signal(syscall.SIGKILL)
		<-n.Exited()
	}
}

// unleash has the node stop its workers and exit.
func (n *Node) unleash() {
	if !n.Running() {
		return
	}
	n.Signal(syscall.SIGCONT)
	n.mu.Lock()
	n.leash.Close()
	n.mu.Unlock()
	select {
	case <-n.Exited():
	case <-time.After(stopLimit):
		n.Kill()
	}
}
