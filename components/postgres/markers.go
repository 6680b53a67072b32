package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// markerTable is beside the bolt's table. A marker is a row with the last checkpoint that a shard has published.
const markerTable = "gale_commits"

// Beside its markers, a bolt may have two rows with these numbers for a shard. Only their times matter.
const (
	// leaseShard says when the bolt last ran. Only a bolt that has this row keeps receipts from its start, without which
	// it could not tell a removed marker from a batch that was never published. So no other's rows are removed.
	leaseShard = -1
	// consentShard is written by an operator, to have the bolt go on in spite of what went wrong before that time.
	consentShard = -2
)

const (
	// retention is how long after its lease was renewed a bolt's rows are removed.
	retention  = 90 * 24 * time.Hour
	renewEvery = time.Hour
	// clockMargin is more than renewEvery and the difference between two clocks together.
	clockMargin = 24 * time.Hour
)

func (t *table) markers() string { return quote(t.schema) + "." + markerTable }

// markerKey names a marker.
type markerKey struct {
	run, component string
	shard          int
}

// marker is what the database has for a key.
type marker struct {
	found      bool
	checkpoint uint64
	// consent is the time in the bolt's row for consentShard, or zero.
	written, consent, now time.Time
	// place lacks its Address, and its Database has only the name, until the caller adds the rest.
	place place
}

// readMarker waits, if it is to lock the marker, for any other transaction that writes or removes it.
func (tx *transaction) readMarker(ctx context.Context, k markerKey, lock bool) (m marker, err error) {
	rows := " from " + tx.table.markers() + " where run = $1 and component = $2 and shard = "
	locking := ""
	if lock {
		locking = " for update"
	}
	_, err = tx.query(ctx, func(row [][]byte) {
		m = marker{len(row[0]) > 0, uint64(toInt(row[0])), toTime(row[1]), toTime(row[2]), toTime(row[3]), place{Database: string(row[4]), Schema: tx.table.schema}}
	}, `select checkpoint, (extract(epoch from written) * 1e6)::bigint, (select (extract(epoch from written) * 1e6)::bigint`+rows+`$4),
		(extract(epoch from now()) * 1e6)::bigint, current_database()
		from (select) one left join (select checkpoint, written`+rows+`$3`+locking+`) marker on true`, k.run, k.component, k.shard, consentShard)
	return m, err
}

// mark raises a marker, and reports whether it was lower. It locks the marker, so of two writers with the same batch
// the second waits for the first, and then sees what came of it.
func (tx *transaction) mark(ctx context.Context, k markerKey, checkpoint uint64) (raised bool, err error) {
	affected, err := tx.query(ctx, nil, `insert into `+tx.table.markers()+` as stored (run, component, shard, checkpoint, written) values ($1, $2, $3, $4, now())
		on conflict (run, component, shard) do update set checkpoint = excluded.checkpoint, written = excluded.written
		where stored.checkpoint < excluded.checkpoint`, k.run, k.component, k.shard, checkpoint)
	return err == nil && affected == 1, err
}

// renewLease gives no lease to a bolt that already has markers without one.
func (tx *transaction) renewLease(ctx context.Context, run, component string) error {
	_, err := tx.query(ctx, nil, `insert into `+tx.table.markers()+` (run, component, shard, checkpoint, written)
		select $1, $2, $3, 0, now() from `+tx.table.markers()+` where run = $1 and component = $2 having bool_or(shard = $3) is not false
		on conflict (run, component, shard) do update set written = excluded.written`, run, component, leaseShard)
	return err
}

// removeExpired deletes the rows of some bolts whose leases have run out, if the user may. The lock on a lease keeps it
// from being renewed meanwhile.
func (tx *transaction) removeExpired(ctx context.Context) error {
	allowed, err := tx.query(ctx, nil, "select where has_table_privilege($1, 'delete')", tx.table.markers())
	if err != nil || allowed == 0 {
		return err
	}
	_, err = tx.query(ctx, nil, `delete from `+tx.table.markers()+` where (run, component) in (
		select run, component from `+tx.table.markers()+` lease where shard = $1 and not exists (
			select from `+tx.table.markers()+` where run = lease.run and component = lease.component and written > now() - $2 * interval '1 second')
		and written <= now() - $2 * interval '1 second' limit 1000 for update skip locked)`, leaseShard, int64(retention.Seconds()))
	return err
}

// upsertText returns a statement for an operator, which sets a marker. No part of a key has a quote in it.
func (t *table) upsertText(k markerKey, checkpoint uint64) string {
	return fmt.Sprintf("insert into %s values ('%s', '%s', %d, %d, now()) on conflict (run, component, shard) do update set written = now()",
		t.markers(), k.run, k.component, k.shard, checkpoint)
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
