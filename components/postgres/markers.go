package postgres

import (
	"context"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/galestream/gale/topology"
)

// markerTable is beside the bolt's table. It has the last checkpoint that each task has published.
const markerTable = "gale_commits"

func (t *table) markers() string { return quote(t.schema) + "." + markerTable }

// mark reports whether a batch has yet to be published. It locks the marker, so of two writers with the same batch
// the second waits for the first, and then sees what came of it.
func (tx *transaction) mark(ctx context.Context, component string, batch topology.Batch) (fresh bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	result := tx.conn.ExecParams(ctx, `insert into `+tx.table.markers()+` as stored (run, component, shard, checkpoint, written) values ($1, $2, $3, $4, now())
		on conflict (run, component, shard) do update set checkpoint = excluded.checkpoint, written = excluded.written
		where stored.checkpoint < excluded.checkpoint`,
		[][]byte{[]byte(batch.Run), []byte(component), []byte(strconv.Itoa(batch.Shard)), strconv.AppendUint(nil, batch.Checkpoint, 10)}, nil, nil, nil).Read()
	return result.Err == nil && result.CommandTag.RowsAffected() == 1, result.Err
}

// ensureMarkers looks first, since even "if not exists" needs the right to create. Its lock keeps tasks that start
// together from colliding in the catalog.
func (t *table) ensureMarkers(ctx context.Context, conn *pgconn.PgConn) error {
	found := conn.ExecParams(ctx, "select 1 where to_regclass($1) is not null", [][]byte{[]byte(t.markers())}, nil, nil, nil).Read()
	if found.Err != nil || len(found.Rows) > 0 {
		return found.Err
	}
	if err := conn.Exec(ctx, `select pg_advisory_xact_lock(hashtext('`+markerTable+`')); create table if not exists `+t.markers()+
		` (run text, component text, shard integer, checkpoint bigint not null, written timestamptz not null, primary key (run, component, shard))`).Close(); err != nil {
		return fmt.Errorf("exactly once needs the table %s, which cannot be made: %w", t.markers(), err)
	}
	return nil
}
