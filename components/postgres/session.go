package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// callTimeout is how long the server may show no sign of progress.
const callTimeout = time.Minute

// timing has the waits that tests shorten.
type timing struct {
	// patience is callTimeout, for the start and the end of a transaction.
	patience time.Duration
	// idle is how long the server keeps the transaction of a worker that has gone silent.
	idle time.Duration
	// check is how often a task looks for lost commits while it has nothing to write.
	check time.Duration
}

var defaultTiming = timing{patience: callTimeout, idle: 15 * time.Second, check: 10 * time.Second}

// begin starts every transaction. Its settings are local to it, so that a pooler can share the connection.
//   - Deferred constraints are checked by each statement, where a row can still be blamed.
//   - The timeout frees the locks of a worker that is frozen or cut off, so that its successor can go on. It does not
//     run while a statement is half sent, when only keepalives show that the worker is gone.
//   - A commit is on disk before it is acked.
const begin = `begin isolation level read committed;
set constraints all immediate;
set local idle_in_transaction_session_timeout = %d;
set local tcp_keepalives_idle = 15; set local tcp_keepalives_interval = 5; set local tcp_keepalives_count = 6;
select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') = 'off';`

// session is a task's connection, which is opened again after any error that is not a row's.
type session struct {
	task topology.Task
	// config is called for each connection, so that a password or certificate can be replaced while the task runs.
	config func() (*pgconn.Config, error)
	layout layout
	timing
	// needsMarkers has each new connection make the marker table if it is missing.
	needsMarkers bool
	// watching ends when the task stops or the session is closed.
	watching     context.Context
	stopWatching context.CancelFunc

	// mu is held around each use of what follows, and of the state of the bolt that has the session.
	mu   sync.Mutex
	conn *pgconn.PgConn
	// address and table are what the last connection found. table is nil until one has worked.
	address string
	table   *table
	// showsWAL says that the server answers serverQuery. Some that only speak PostgreSQL's protocol do not.
	showsWAL bool
}

func (s *session) connect(ctx context.Context) error {
	if s.conn != nil {
		return nil
	}
	config, err := s.config()
	if err != nil {
		return s.fail(errors.New(err.Error())) // not fatal: the secret was right, and may be half rewritten
	}
	s.address = addressOf(config)
	s.conn, err = pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return s.fail(err)
	}
	ctx, cancel := withTraffic(ctx, s.conn, s.patience)
	defer cancel()
	t, err := describe(ctx, s.conn, s.layout)
	if err == nil && s.needsMarkers {
		err = t.ensureMarkers(ctx, s.conn)
	}
	if err != nil {
		return s.fail(orCause(ctx, err))
	}
	err = s.conn.Exec(ctx, serverQuery+";"+positionQuery).Close()
	if err != nil && s.conn.IsClosed() {
		return s.fail(err)
	}
	if err != nil && (s.showsWAL || s.table == nil) {
		s.task.Log().Warn("the database does not show its write-ahead log, so only exactly once can notice that it has lost commits", "error", err)
	}
	s.table, s.showsWAL = t, err == nil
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

// Close waits for a transaction.
func (s *session) Close() error {
	s.stopWatching()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disconnect()
	return nil
}

// watch calls check, with the lock held, now and then until the task stops.
func (s *session) watch(check func(context.Context) error) {
	ctx := s.watching
	locked := func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		err := check(ctx)
		if err != nil && !topology.IsFatal(err) {
			err = check(ctx) // the server may only have closed an idle connection
		}
		return err
	}
	s.task.Go(func() error {
		for again := true; again; again = retry.Sleep(ctx, s.check) {
			if err := locked(); ctx.Err() == nil {
				s.task.Report(err)
			}
		}
		return nil
	})
}

// transact commits what work does, unless it fails. The lock is held. It returns the transaction's position if it has
// come as far as to send the commit, which may have taken effect in spite of an error.
//
// The server is asked who it is each time, since a pooler can change servers behind one connection.
func (s *session) transact(ctx context.Context, work func(*transaction, server) error) (position, error) {
	if err := ctx.Err(); err != nil {
		return position{}, err
	}
	if err := s.connect(ctx); err != nil {
		return position{}, err
	}
	tx := &transaction{conn: s.conn, table: s.table}
	here, err := s.begin(ctx)
	if err == nil {
		err = work(tx, here)
	}
	var p position
	if err == nil && s.showsWAL {
		p, err = tx.position(ctx, here)
	}
	if err == nil {
		err = s.commit(ctx, p)
	}
	if err != nil {
		return p, s.fail(err)
	}
	return p, nil
}

func (s *session) begin(ctx context.Context) (server, error) {
	sql := fmt.Sprintf(begin, s.idle.Milliseconds())
	if s.showsWAL {
		sql += serverQuery
	}
	ctx, cancel := withTraffic(ctx, s.conn, s.patience)
	defer cancel()
	results, err := s.conn.Exec(ctx, sql).ReadAll()
	if err != nil || !s.showsWAL {
		return server{}, orCause(ctx, err)
	}
	return readServer(results[len(results)-1].Rows[0]), nil
}

var errNoStandby = errors.New("a commit waits for a synchronous standby; start one, or change synchronous_standby_names")

// commit waits for as long as the server waits for a synchronous standby. To hang up would make the rows visible
// though no standby has them.
func (s *session) commit(ctx context.Context, p position) error {
	ctx, progressed, cancel := sink.WithProgress(ctx, s.patience)
	defer cancel()
	s.task.Go(func() error {
		for p.xid != 0 && retry.Sleep(ctx, s.patience/6) {
			if s.awaitsStandby(ctx, p) {
				progressed()
				s.task.Report(topology.Transient(errNoStandby))
			}
		}
		return nil
	})
	return orCause(ctx, s.conn.Exec(ctx, "commit").Close())
}

// awaitsStandby asks on a connection of its own, which after a failover reaches a server that has no such transaction.
func (s *session) awaitsStandby(ctx context.Context, p position) bool {
	config, err := s.config()
	if err != nil {
		return false
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return false
	}
	defer conn.Close(ctx)
	return len(conn.ExecParams(ctx, "select from pg_stat_activity where backend_xid::text = $1 and wait_event = 'SyncRep'",
		texts(uint32(p.xid)), nil, nil, nil).Read().Rows) > 0
}

// orCause says why the context has ended, where the client library would say only that it has.
func orCause(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// texts returns the parameters of a statement.
func texts(values ...any) (parameters [][]byte) {
	for _, v := range values {
		parameters = append(parameters, fmt.Append([]byte{}, v))
	}
	return parameters
}

// query runs a statement, passes each row of its result to read, and returns how many rows it affected.
func (tx *transaction) query(ctx context.Context, read func(row [][]byte), sql string, values ...any) (affected int64, err error) {
	_, affected, err = tx.exchange(ctx, statement{sql: sql, parameters: texts(values...), each: read})
	return affected, err
}
