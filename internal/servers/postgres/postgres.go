// Package postgres runs a real PostgreSQL on loopback, for tests and benchmarks.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/galestream/gale/internal/servers/daemon"
)

// Server has one database, and the superuser gale. It ends with the process that started it.
type Server struct {
	*daemon.Daemon
	Password string
}

// ForTest returns a server that is closed when the test ends. It skips the test unless TEST_ALL is 1.
func ForTest(t testing.TB) *Server {
	t.Helper()
	daemon.SkipUnlessAll(t, "PostgreSQL")
	s, err := New("fsync=off")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// New starts a server in a temporary folder. Each setting is one of postgresql.conf, as name=value.
func New(settings ...string) (*Server, error) {
	bin, err := programs()
	if err != nil {
		return nil, err
	}
	d, err := daemon.New("postgres", syscall.SIGQUIT)
	if err != nil {
		return nil, err
	}
	s := &Server{Daemon: d, Password: rand.Text()}
	owner, err := s.initialize(bin, d.Dir)
	args := []string{"-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-k", "", "-c", "log_min_error_statement=panic"}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	d.Command = func() *exec.Cmd { return command(owner, filepath.Join(bin, "postgres"), args...) }
	d.Ready = func(context.Context) error {
		_, err := s.Query("select")
		return err
	}
	if err == nil {
		err = s.Start()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Installed says what is missing, if anything.
func Installed() error {
	_, err := programs()
	return err
}

// programs returns the folder that has initdb and postgres. Debian keeps it out of PATH.
func programs() (string, error) {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 { // the pattern is valid
		return filepath.Dir(found[len(found)-1]), nil
	}
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		return "", errors.New("PostgreSQL is not installed; run .ci/servers/postgres.sh")
	}
	return filepath.Dir(initdb), nil
}

func command(owner *syscall.Credential, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.SysProcAttr = []string{"LC_ALL=C", "TZ=UTC"}, &syscall.SysProcAttr{Credential: owner}
	return cmd
}

// initialize creates the database's files. If they belong to another user, it returns that user.
func (s *Server) initialize(bin, dir string) (owner *syscall.Credential, err error) {
	// PostgreSQL refuses to run as root.
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		if err != nil {
			return nil, err
		}
		owner = new(syscall.Credential)
		if _, err := fmt.Sscan(nobody.Uid+" "+nobody.Gid, &owner.Uid, &owner.Gid); err != nil {
			return nil, err
		}
		if err := os.Chown(dir, int(owner.Uid), int(owner.Gid)); err != nil {
			return nil, err
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "password"), []byte(s.Password), 0o644); err != nil { // the folder is private
		return nil, err
	}
	initdb := command(owner, filepath.Join(bin, "initdb"), "-D", "data", "-U", "gale", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync")
	initdb.Dir = dir
	if out, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return owner, nil
}

// URL has the password in it.
func (s *Server) URL() string {
	return fmt.Sprintf("postgres://gale:%s@127.0.0.1:%d/postgres?sslmode=disable", s.Password, s.Port)
}

// Query runs statements on a connection of its own, and returns the rows of the last as text. NULL is "".
func (s *Server) Query(sql string) ([][]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgconn.Connect(ctx, s.URL())
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results) == 0 {
		return nil, err
	}
	var rows [][]string
	for _, values := range results[len(results)-1].Rows {
		row := make([]string, len(values))
		for i, v := range values {
			row[i] = string(v)
		}
		rows = append(rows, row)
	}
	return rows, nil
}
