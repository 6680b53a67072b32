package postgres

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// transaction writes rows, and leaves out the bad ones.
type transaction struct {
	conn                *pgconn.PgConn
	table               *table
	written, duplicates int64
}

// row has the text for each column, or nil for NULL, of the tuple at an index in its batch.
type row struct {
	index  int
	values [][]byte
}

func (tx *transaction) run(ctx context.Context, sql string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return tx.conn.Exec(ctx, sql).Close()
}

// try sends the statements that add queues, in one exchange, and undoes them all if the server refuses one.
func (tx *transaction) try(ctx context.Context, add func(queue func(sql string, parameters [][]byte))) (results []*pgconn.Result, refusal, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var batch pgconn.Batch
	queue := func(sql string, parameters [][]byte) { batch.ExecParams(sql, parameters, nil, nil, nil) }
	queue("savepoint try", nil)
	add(queue)
	queue("release try", nil)
	results, err = tx.conn.ExecBatch(ctx, &batch).ReadAll()
	if err == nil {
		return results[1 : len(results)-1], nil, nil
	} else if classify(err) == outage && !mayBeBadValue(err) {
		return nil, nil, err
	}
	return nil, err, tx.run(ctx, "rollback to try; release try")
}

func (tx *transaction) write(ctx context.Context, batch *sink.Batch[record]) error {
	clear(batch.Failed) // what an earlier try refused may be taken now
	var rows []row
	for i, r := range batch.Records {
		tuple, err := topology.Unpack(r.fields, r.packed)
		if err != nil {
			return errStoredFormat
		}
		values, err := tx.table.values(tuple)
		if err != nil {
			batch.Refuse(i, err)
			continue
		}
		rows = append(rows, row{i, values})
	}
	return tx.bisect(ctx, rows, batch)
}

// bisect writes rows in order. If the server refuses them it halves them, until each bad row is alone. That also
// separates two keys that differ as text but are equal to the server.
func (tx *transaction) bisect(ctx context.Context, rows []row, batch *sink.Batch[record]) error {
	if len(rows) == 0 {
		return nil
	}
	refusal, err := tx.insert(ctx, "", rows)
	alone := len(rows) == 1
	switch {
	case err != nil:
		return err
	case refusal == nil:
		tx.written += int64(len(rows))
		return nil
	case classify(refusal) != badRow && !tx.hasBadValue(ctx, rows):
		return refusal
	case hasCode(refusal, uniqueViolation) && len(tx.table.key) == 0:
		rows, err = tx.withoutStored(ctx, rows)
		if err != nil || len(rows) == 0 {
			return err
		}
	}
	if alone {
		batch.Refuse(rows[0].index, detailed(refusal))
		return nil
	}
	if err := tx.bisect(ctx, rows[:len(rows)/2], batch); err != nil {
		return err
	}
	return tx.bisect(ctx, rows[len(rows)/2:], batch)
}

// insert tries to insert rows. With the prefix "explain ", the server only reads their values and makes a plan.
func (tx *transaction) insert(ctx context.Context, prefix string, rows []row) (refusal, err error) {
	_, refusal, err = tx.try(ctx, func(queue func(string, [][]byte)) {
		for len(rows) > 0 {
			n := tx.table.oneStatement(rows)
			sql, parameters := tx.table.insert(rows[:n])
			queue(prefix+sql, parameters)
			rows = rows[n:]
		}
	})
	return refusal, err
}

// hasBadValue reports whether the server can plan an insert with no values, and not one with those of the rows.
func (tx *transaction) hasBadValue(ctx context.Context, rows []row) bool {
	_, refusal, err := tx.try(ctx, func(queue func(string, [][]byte)) { queue("explain "+tx.table.insertNothing(), nil) })
	if refusal != nil || err != nil {
		return false
	}
	refusal, err = tx.insert(ctx, "explain ", rows)
	return refusal != nil && err == nil
}

// withoutStored leaves out the rows that the table has already, value for value. Those come from a replay, or
// from a commit whose reply was lost, and are no fault of the record's.
//
// A row with no unique key may rightly be in the table twice, so it is left out only if the server refused it on its
// own.
func (tx *transaction) withoutStored(ctx context.Context, rows []row) (rest []row, err error) {
	mayRepeat := func(r row) bool { return len(rows) == 1 || tx.table.hasKey(r) }
	results, refusal, err := tx.try(ctx, func(queue func(string, [][]byte)) {
		for _, r := range rows {
			if mayRepeat(r) {
				queue(tx.table.lookUp(r))
			}
		}
	})
	if len(rows) == 1 && refusal != nil && classify(refusal) == outage {
		return nil, refusal
	}
	if err != nil || refusal != nil {
		return rows, err
	}
	for _, r := range rows {
		stored := false
		if mayRepeat(r) {
			stored, results = len(results[0].Rows) > 0, results[1:]
		}
		if !stored {
			rest = append(rest, r)
		}
	}
	tx.duplicates += int64(len(rows) - len(rest))
	return rest, nil
}
