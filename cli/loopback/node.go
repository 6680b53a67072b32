package loopback

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/cluster"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/subprocess"
)

// stopTimeout is long enough for a node to stop, after the grace period that it gives its workers.
const stopTimeout = 15 * time.Second

// usablePorts is how many ports of a reserved block may be bound.
const usablePorts = 9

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
	// Client is an admin's, and calls this node alone.
	Client *client.Client

	config *Config
	// firstWorkerPort is 0 unless the cluster is Breakable.
	firstWorkerPort int

	// process is the latest, whether or not it still runs. It is nil before the first Start.
	process atomic.Pointer[subprocess.Process]
}

// Addr is the address of its API.
func (n *Node) Addr() string { return net.JoinHostPort(n.config.Host, strconv.Itoa(n.Port)) }

// Log is the file that it logs to.
func (n *Node) Log() string { return filepath.Join(n.config.Dir, n.Name+".log") }

func (n *Node) cutFile() string { return filepath.Join(n.config.Dir, n.Name+".cut") }

// LastLogLine returns the last line of its log.
func (n *Node) LastLogLine() string {
	data, err := os.ReadFile(n.Log())
	if err != nil {
		return err.Error()
	}
	text := strings.TrimSpace(string(data))
	return strings.TrimPrefix(text[strings.LastIndexByte(text, '\n')+1:], "gale: ")
}

// Start starts the node's process, which must not be running.
func (n *Node) Start() error {
	if err := os.MkdirAll(n.config.Dir, 0o700); err != nil {
		return err
	}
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
	// In a session of its own, the node does not get the terminal's Ctrl-C. It also gets as much CPU as each
	// worker does, where the kernel divides the CPU between sessions.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p, err := subprocess.Start(cmd, n.Log())
	if err == nil {
		n.process.Store(p)
	}
	return err
}

// Exited returns a channel that is closed when the latest process exits. It is nil before the first Start.
func (n *Node) Exited() <-chan struct{} {
	if p := n.process.Load(); p != nil {
		return p.Exited
	}
	return nil
}

// Running reports whether the node has a process.
func (n *Node) Running() bool {
	p := n.process.Load()
	return p != nil && p.Running()
}

// PID is that of the latest process, or 0.
func (n *Node) PID() int {
	if p := n.process.Load(); p != nil {
		return p.Pid
	}
	return 0
}

// Workers returns the topology ids of the node's live worker processes, by pid, whether or not the node runs.
func (n *Node) Workers() map[int]string { return cluster.WorkerProcesses(n.Dir) }

// Signal signals the node's process, if it has one, and none of its workers.
func (n *Node) Signal(sig syscall.Signal) {
	if p := n.process.Load(); p != nil {
		_ = p.Signal(sig) // it fails only if the process is gone
	}
}

// Kill is kill -9, and waits for the process to be gone.
func (n *Node) Kill() {
	if p := n.process.Load(); p != nil {
		p.KillAfter(0)
	}
}

// stop ends the node and its workers. A node that runs stops them itself when its standard input closes.
func (n *Node) stop() {
	n.Client.Close()
	if p := n.process.Load(); p != nil {
		n.Signal(syscall.SIGCONT)
		p.Stdin.Close()
		p.KillAfter(stopTimeout)
	}
}
