package postgres

import (
	"context"
	"slices"
	"strconv"
	"time"
)

// server is what a server shows of its write-ahead log (WAL) to any user. It is zero for one that shows nothing.
type server struct {
	// system is the same for a server, its physical replicas and its physical backups, and for no other.
	system string
	// boot changes whenever the log may have been cut short: with another server, a restart or a crash.
	boot string
	// recovered is where the log ended at the server's last recovery or promotion, or 0 after a clean start.
	// recoveredAt is the time of the last commit before that, if it is known.
	recovered   int64
	recoveredAt time.Time
	// end is where the log ends now. No transaction from nextXID on has committed.
	end, nextXID int64
	now          time.Time
}

const serverQuery = `
select system_identifier, extract(epoch from pg_postmaster_start_time()), pg_last_wal_replay_lsn() - '0/0',
	(extract(epoch from pg_last_xact_replay_timestamp()) * 1e6)::bigint, pg_current_wal_insert_lsn() - '0/0',
	txid_snapshot_xmax(txid_current_snapshot()), (extract(epoch from now()) * 1e6)::bigint
from pg_control_system()`

func readServer(row [][]byte) server {
	return server{
		system: string(row[0]), boot: string(row[0]) + " " + string(row[1]) + " " + string(row[2]),
		recovered: toInt(row[2]), recoveredAt: toTime(row[3]), end: toInt(row[4]), nextXID: toInt(row[5]), now: toTime(row[6]),
	}
}

// toTime reads microseconds since 1970. Null is the zero time.
func toTime(text []byte) time.Time {
	if len(text) == 0 {
		return time.Time{}
	}
	return time.UnixMicro(toInt(text)).UTC()
}

// position is where a transaction commits. It is zero for one that writes nothing, or on a server that shows nothing.
type position struct {
	system, boot string
	// The commit's record comes after lsn in the log.
	lsn, xid int64
	at       time.Time
}

const positionQuery = "select pg_current_wal_insert_lsn() - '0/0', txid_current_if_assigned()"

// position is called just before the commit.
func (tx *transaction) position(ctx context.Context, here server) (p position, err error) {
	_, err = tx.query(ctx, func(row [][]byte) {
		if xid := toInt(row[1]); xid != 0 {
			p = position{here.system, here.boot, toInt(row[0]), xid, here.now}
		}
	}, positionQuery)
	return p, err
}

// mayLack reports whether the server descends from the one that made a commit, but has started since.
func (s server) mayLack(p position) bool {
	return p.xid != 0 && s.system == p.system && s.boot != p.boot
}

// lacks reports whether the log was surely cut before a commit. It can be wrong only in missing a loss.
func (s server) lacks(p position) bool {
	return s.mayLack(p) && (s.end <= p.lsn || s.nextXID <= p.xid || s.recovered != 0 && s.recovered <= p.lsn)
}

// firstLost returns the index of the first of some commits, oldest first, that the server has lost, or their number.
// A cut just before a commit's record shows only in that its transaction now counts as aborted.
func (tx *transaction) firstLost(ctx context.Context, here server, commits []position) (int, error) {
	xids := []byte("{null")
	for _, p := range commits {
		if here.mayLack(p) && !here.lacks(p) {
			xids = strconv.AppendInt(append(xids, ','), p.xid, 10)
		}
	}
	var aborted int64
	_, err := tx.query(ctx, func(row [][]byte) { aborted = toInt(row[0]) },
		"select min(xid) from unnest($1::bigint[]) xid where txid_status(xid) = 'aborted'", string(xids)+"}")
	if i := slices.IndexFunc(commits, func(p position) bool { return here.lacks(p) || here.mayLack(p) && p.xid == aborted }); i >= 0 {
		return i, err
	}
	return len(commits), err
}
