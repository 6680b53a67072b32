package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/galestream/gale/topology"
)

// callTimeout bounds each exchange with the server.
const callTimeout = time.Minute

// begin starts every transaction. Its settings are local to it, so that a pooler can share the connection.
//   - Deferred constraints are checked by each statement, where a row can still be blamed.
//   - The timeout frees the locks of a worker that is frozen or cut off, so that its successor can go on.
//   - A commit is on disk before it is acked.
const begin = `begin isolation level read committed;
set constraints all immediate;
set local idle_in_transaction_session_timeout = '15s';
select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') = 'off'`

// session is a task's connection, which is opened again after any error that is not a row's.
type session struct {
	task topology.Task
	// config is called for each connection, so that a password or certificate can be replaced while the task runs.
	config func() (*pgconn.Config, error)
	layout layout
	// needsMarkers has each new connection make the marker table if it is missing.
	needsMarkers bool

	// mu makes Close wait for a transaction.
	mu   sync.Mutex
	conn *pgconn.PgConn
	// table is what the last connection found, and nil until one has worked.
	table *table
}

func (s *session) connect(ctx context.Context) (err error) {
	if s.conn != nil {
		return nil
	}
	config, err := s.config()
	if err != nil {
		return s.fail(errors.New(err.Error())) // not fatal: the secret was right, and may be half rewritten
	}
	s.conn, err = pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return s.fail(err)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	t, err := describe(ctx, s.conn, s.layout)
	if err == nil && s.needsMarkers {
		err = t.ensureMarkers(ctx, s.conn)
	}
	if err != nil {
		return s.fail(err)
	}
	s.table = t
	return nil
}

// fail closes the connection, and marks the error. Once the settings have worked, or after a restart, even a missing
// table or a refused password is transient, since a migration may be under way.
func (s *session) fail(err error) error {
	s.disconnect()
	err = fmt.Errorf("cannot write to the table %s: %w", s.layout.name(), err)
	if s.table == nil && !s.task.Restarted() && classify(err) == setup {
		return topology.Fatal(err)
	}
	return topology.Transient(err)
}

func (s *session) disconnect() {
	if s.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.conn.Close(ctx) // the socket is closed either way
		s.conn = nil
	}
}

func (s *session) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disconnect()
	return nil
}

// transact commits what work does, unless it fails.
func (s *session) transact(ctx context.Context, work func(*transaction) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := s.connect(ctx); err != nil {
		return err
	}
	tx := &transaction{conn: s.conn, table: s.table}
	err := tx.run(ctx, begin)
	if err == nil {
		err = work(tx)
	}
	if err == nil {
		err = tx.run(ctx, "commit")
	}
	if err != nil {
		return s.fail(err)
	}
	s.task.Counter("rows").Add(tx.written)
	s.task.Counter("duplicates").Add(tx.duplicates)
	return nil
}
