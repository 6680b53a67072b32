package redis

import (
	"context"
	"errors"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// slowestLink is in bytes a second. The server is silent until it has all of a command, and buffers on the way hide
// the progress of a large one.
const slowestLink = 64 << 10

// transaction writes some records of a batch in one MULTI. A server that is full or read-only takes none of them.
type transaction struct {
	tuples        []int
	size, largest int
	// The commands of tuples[i] are those from starts[i] up to starts[i+1].
	starts []int
	// done is closed once commands and err are set. Hanging up brings that about.
	done     chan struct{}
	commands []goredis.Cmder
	err      error
}

func (w *writer) send(records []record, tuples []int) *transaction {
	ctx, pipe := w.conn.life, w.conn.TxPipeline()
	tx := &transaction{tuples: slices.Clone(tuples), starts: make([]int, 1, len(tuples)+1), done: make(chan struct{})}
	for _, tuple := range tuples {
		r := records[tuple]
		w.queue(ctx, pipe, r)
		tx.starts = append(tx.starts, pipe.Len())
		tx.size += r.size
		tx.largest = max(tx.largest, r.size)
	}
	go func() {
		defer close(tx.done)
		tx.commands, tx.err = pipe.Exec(ctx)
	}()
	return tx
}

// queue adds a record's commands to a transaction.
func (w *writer) queue(ctx context.Context, tx goredis.Pipeliner, r record) {
	if w.settings.Stream != "" {
		tx.XAdd(ctx, &goredis.XAddArgs{Stream: r.key, MaxLen: w.settings.MaxLen, Approx: true, Values: r.pairs})
		return
	}
	if len(r.pairs) > 0 {
		tx.HSet(ctx, r.key, r.pairs)
	}
	if len(r.absent) > 0 {
		tx.HDel(ctx, r.key, r.absent...)
	}
}

// await returns nil once the transaction has a reply or an error, and otherwise why it has stopped waiting.
func (tx *transaction) await(conn *connection, patience time.Duration) error {
	ctx, cancel := conn.watch(patience + time.Duration(tx.largest/slowestLink)*time.Second)
	defer cancel()
	select {
	case <-tx.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// outcome is nil if tuples[i] was written. If another record made the server abort the transaction, it is EXECABORT.
func (tx *transaction) outcome(i int) (err error) {
	if tx.err != nil && !errors.As(tx.err, new(goredis.Error)) {
		return tx.err
	}
	for _, command := range tx.commands[tx.starts[i]:tx.starts[i+1]] {
		if err == nil || isReply(err, "EXECABORT") {
			err = command.Err()
		}
	}
	return err
}
