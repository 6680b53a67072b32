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
	settings []string
	bin      string
	// owner is the user that it runs as, if that is another.
	owner *syscall.Credential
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
	return start(rand.Text(), settings, (*Server).initialize)
}

// start runs a server on the files that create puts in the folder data.
func start(password string, settings []string, create func(*Server) error) (*Server, error) {
	bin, err := programs()
	if err != nil {
		return nil, err
	}
	d, err := daemon.New("postgres", syscall.SIGQUIT)
	if err != nil {
		return nil, err
	}
	s := &Server{Daemon: d, Password: password, settings: settings, bin: bin}
	err = s.chooseOwner()
	if err == nil {
		err = create(s)
	}
	args := []string{"-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-k", "", "-c", "log_min_error_statement=panic"}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	d.Command = func() *exec.Cmd { return s.command("postgres", args...) }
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

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.Dir, []string{"LC_ALL=C", "TZ=UTC"}, &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

// Run runs one of PostgreSQL's programs in the server's folder, and returns its output.
func (s *Server) Run(program string, args ...string) (string, error) {
	out, err := s.command(program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return string(out), nil
}

// chooseOwner gives the folder to another user if this one is root, as which PostgreSQL refuses to run.
func (s *Server) chooseOwner() error {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	s.owner = new(syscall.Credential)
	if _, err := fmt.Sscan(nobody.Uid+" "+nobody.Gid, &s.owner.Uid, &s.owner.Gid); err != nil {
		return err
	}
	return os.Chown(s.Dir, int(s.owner.Uid), int(s.owner.Gid))
}

func (s *Server) initialize() error {
	if err := os.WriteFile(filepath.Join(s.Dir, "password"), []byte(s.Password), 0o644); err != nil { // the folder is private
		return err
	}
	_, err := s.Run("initdb", "-D", "data", "-U", "gale", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync")
	return err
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
