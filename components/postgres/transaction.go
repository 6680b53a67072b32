package postgres

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// transaction runs statements, and can undo those that the server refuses.
type transaction struct {
	conn                *pgconn.PgConn
	table               *table
	written, duplicates int64
	// timeout is the statement_timeout, once lockTable has set it. ownTimeout says that the server had none.
	timeout    time.Duration
	ownTimeout bool
	// pending has the commands, such as savepoints, that go out with the next statement, to save round trips.
	pending []statement
	// undoing says that one of those is a rollback.
	undoing bool
	// copyRefused says that the rest of the rows go by inserts.
	copyRefused bool
}

type statement struct {
	sql        string
	parameters [][]byte
	// types has the ids of the parameters' types. By default the server infers them.
	types []uint32
	// each is given every row of the result, which is valid only during the call.
	each func(row [][]byte)
}

// exchange sends statements in one round trip. It returns how many succeeded, which is negative if a pending one failed,
// and how many rows they affected. Each statement's result is sent at once, so a slow batch shows progress.
func (tx *transaction) exchange(ctx context.Context, statements ...statement) (done int, affected int64, err error) {
	ctx, cancel := withTraffic(ctx, tx.conn, tx.timeout+callTimeout)
	defer cancel()
	done = -len(tx.pending)
	statements = slices.Concat(tx.pending, statements)
	tx.pending, tx.undoing = nil, false
	pipeline := tx.conn.StartPipeline(ctx)
	for i, s := range statements {
		if i > 0 && s.parameters != nil && s.types == nil && s.sql == statements[i-1].sql {
			pipeline.SendQueryPrepared("", s.parameters, nil, nil) // the unnamed statement, which any pooler allows
		} else {
			pipeline.SendQueryParams(s.sql, s.parameters, s.types, nil, nil)
		}
		if s.parameters != nil && i < len(statements)-1 {
			pipeline.SendFlushRequest()
		}
	}
	err = pipeline.Sync()
	for i := 0; err == nil && i < len(statements); i++ {
		var rows int64
		rows, err = readResult(pipeline, statements[i].each)
		if err == nil {
			affected += rows
			done++
		}
	}
	err = cmp.Or(err, pipeline.Close())
	return done, affected, orCause(ctx, err)
}

func readResult(pipeline *pgconn.Pipeline, each func(row [][]byte)) (affected int64, err error) {
	next, err := pipeline.GetResults()
	if err != nil {
		return 0, err
	}
	result := next.(*pgconn.ResultReader) // each request that is read was for a statement
	for each != nil && result.NextRow() {
		each(result.Values())
	}
	tag, err := result.Close()
	return tag.RowsAffected(), err
}

// savepoint returns a function that keeps or undoes what has been done since. Savepoints nest.
func (tx *transaction) savepoint() (end func(keep bool)) {
	tx.pending = append(tx.pending, statement{sql: "savepoint gale"})
	return func(keep bool) {
		if !keep {
			tx.pending = append(tx.pending, statement{sql: "rollback to gale"})
			tx.undoing = true
		}
		tx.pending = append(tx.pending, statement{sql: "release gale"})
	}
}

// flush readies the transaction for statements that do not go through exchange. A commit releases every savepoint.
func (tx *transaction) flush(ctx context.Context) (err error) {
	if tx.undoing {
		_, _, err = tx.exchange(ctx)
	}
	return err
}

// try runs statements, and undoes them all if the server refuses one. After an error the transaction cannot go on.
func (tx *transaction) try(ctx context.Context, statements ...statement) (affected int64, refusal, err error) {
	end := tx.savepoint()
	done, affected, err := tx.exchange(ctx, statements...)
	end(err == nil)
	if done >= 0 && serverError(err).SeverityUnlocalized == "ERROR" {
		return 0, err, nil
	}
	return affected, nil, err
}

// defaultTimeout is the first statement_timeout if the server has none. Only the server can end a slow statement and leave
// the transaction open.
const defaultTimeout = time.Minute

// timeoutsQuery ends a wait for a lock well before the statement's time is up. The two have different codes, so a row
// that waits is never taken for a slow one.
const timeoutsQuery = `
select ms, own, set_config('statement_timeout', ms::text, true), set_config('lock_timeout', least(lock_ms, (ms + 1) / 2)::text, true)
from (select coalesce(nullif(extract(epoch from current_setting('statement_timeout')::interval) * 1000, 0)::bigint, $1) ms,
	current_setting('statement_timeout') = '0' own,
	nullif(extract(epoch from current_setting('lock_timeout')::interval) * 1000, 0)::bigint lock_ms offset 0) settings`

func milliseconds(d time.Duration) []byte { return strconv.AppendInt(nil, d.Milliseconds(), 10) }

func setTimeout(d time.Duration) statement {
	return statement{sql: "set local statement_timeout = " + string(milliseconds(d))}
}

// lockTable keeps the table from being altered until the transaction ends, and reads it again if it has been. Planning
// an insert takes the lock, and unlike LOCK it needs no other privilege than the insert does. fallback is the
// statement_timeout if the server has none.
func (tx *transaction) lockTable(ctx context.Context, fallback time.Duration) error {
	var stamp string
	_, _, err := tx.exchange(ctx,
		statement{sql: timeoutsQuery, parameters: [][]byte{milliseconds(fallback)}, each: func(row [][]byte) {
			tx.timeout = time.Duration(toInt(row[0])) * time.Millisecond
			tx.ownTimeout = isTrue(row[1])
		}},
		statement{sql: "explain " + tx.table.insertNothing()},
		statement{sql: stampQuery, parameters: [][]byte{[]byte(tx.table.name())}, each: func(row [][]byte) { stamp = string(row[0]) }})
	if err != nil || stamp == tx.table.stamp {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	t, err := describe(ctx, tx.conn, tx.table.layout)
	if err != nil {
		return err
	}
	t.stamp = stamp
	*tx.table = *t
	tx.pending = append(tx.pending, setTimeout(tx.timeout)) // describe has lifted it
	return nil
}

// toInt reads an integer that the server has written. Null is 0.
func toInt(text []byte) int64 {
	n, _ := strconv.ParseInt(string(text), 10, 64)
	return n
}
