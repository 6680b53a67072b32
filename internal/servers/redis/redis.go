// Package redis runs a real Redis on loopback, for tests and benchmarks.
package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/galestream/gale/internal/servers/daemon"
)

// Server logs every write before it replies, so it loses none when it is stopped. It ends with the process that started it.
type Server struct {
	*daemon.Daemon
	Addr, Password string
	// Client is connected to the server, and closed with it.
	Client *goredis.Client
}

// ForTest returns a server that is closed when the test ends. It skips the test unless TEST_ALL is 1.
func ForTest(t testing.TB, args ...string) *Server {
	t.Helper()
	daemon.SkipUnlessAll(t, "Redis")
	s, err := New(args...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// New starts a server, with more arguments for redis-server.
func New(args ...string) (*Server, error) {
	program, err := exec.LookPath("redis-server")
	if err != nil {
		// Debian's redis-server is a link to this program, which decides what to do by the name that it is run under.
		program, err = exec.LookPath("redis-check-rdb")
	}
	if err != nil {
		return nil, errors.New("there is no Redis to run; .ci/servers/redis.sh installs it")
	}
	d, err := daemon.New("redis", syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	s := &Server{Daemon: d, Addr: "127.0.0.1:" + strconv.Itoa(d.Port), Password: rand.Text()}
	s.Client = goredis.NewClient(&goredis.Options{Addr: s.Addr, Password: s.Password})
	args = append([]string{
		"redis-server", "--bind", "127.0.0.1", "--port", strconv.Itoa(d.Port), "--requirepass", s.Password,
		"--save", "", "--appendonly", "yes", "--appendfsync", "no",
	}, args...)
	d.Command = func() *exec.Cmd { return &exec.Cmd{Path: program, Args: args} }
	d.Ready = s.ready
	if err := d.Start(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close ends the server, and removes its files.
func (s *Server) Close() {
	s.Client.Close()
	s.Daemon.Close()
}

// ready dials by itself first, since the client backs off after a refused connection.
func (s *Server) ready(ctx context.Context) error {
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		return err
	}
	return errors.Join(conn.Close(), s.Client.DBSize(ctx).Err())
}

// URL has the password in it.
func (s *Server) URL() string { return fmt.Sprintf("redis://:%s@%s", s.Password, s.Addr) }
