// Package redis runs a real Redis on loopback, for tests and benchmarks.
package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/galestream/gale/internal/servers/daemon"
)

// Server logs every write before it replies, so it loses none when it is stopped. It ends with the process that started it.
type Server struct {
	Addr, Password string
	// Client is connected to the server, and closed with it.
	Client *goredis.Client
	daemon daemon.Daemon
}

// ForTest returns a server that is closed when the test ends. It skips the test unless TEST_ALL is 1.
func ForTest(t testing.TB, args ...string) *Server {
	t.Helper()
	if os.Getenv("TEST_ALL") != "1" {
		t.Skip("needs Redis; run make test-all")
	}
	s, err := New(args...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() }) // only a temporary folder would be left
	return s
}

// New starts a server in a temporary folder, with more arguments for redis-server.
func New(args ...string) (*Server, error) {
	program, err := exec.LookPath("redis-server")
	if err != nil {
		// Debian's redis-server is a link to this program, which goes by the name that it is run under.
		program, err = exec.LookPath("redis-check-rdb")
		if err != nil {
			return nil, errors.New("there is no Redis here; run .ci/servers/redis.sh")
		}
	}
	port, err := daemon.FreePort()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "gale-redis-")
	if err != nil {
		return nil, err
	}
	s := &Server{Addr: "127.0.0.1:" + strconv.Itoa(port), Password: rand.Text()}
	s.Client = goredis.NewClient(&goredis.Options{Addr: s.Addr, Password: s.Password})
	args = append([]string{
		"redis-server", "--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--requirepass", s.Password,
		"--save", "", "--appendonly", "yes", "--appendfsync", "no",
	}, args...)
	s.daemon = daemon.Daemon{
		Dir: dir, Abort: syscall.SIGKILL, Ready: s.ready,
		Command: func() *exec.Cmd { return &exec.Cmd{Path: program, Args: args} },
	}
	if err := s.Start(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// ready dials by itself first, since the client backs off after a refused connection.
func (s *Server) ready() error {
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		return err
	}
	return errors.Join(conn.Close(), s.Client.DBSize(context.Background()).Err())
}

// URL has the password in it.
func (s *Server) URL() string { return fmt.Sprintf("redis://:%s@%s", s.Password, s.Addr) }

// Start follows Stop, with the same port and data.
func (s *Server) Start() error { return s.daemon.Start() }

// Stop kills the server.
func (s *Server) Stop() { s.daemon.Stop(syscall.SIGKILL) }

// Restart is Stop and then Start.
func (s *Server) Restart() error {
	s.Stop()
	return s.Start()
}

// Close ends the server, and removes its data.
func (s *Server) Close() error { return errors.Join(s.Client.Close(), s.daemon.Close()) }
