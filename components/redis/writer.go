package redis

import (
	"context"
	"errors"
	"fmt"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
)

const (
	// largeWrite is half the least that a server can be set to take. An error of a smaller write is not due to its size.
	largeWrite = 512 << 10
	// forbiddenFor is how long a new task waits for a key that it may write, before it takes the user's permissions for wrong.
	forbiddenFor = 5 * time.Second
)

// writer is the sink.Sink of one task.
type writer struct {
	settings Bolt
	key      template
	conn     *connection
	policy   sink.Policy
	// checked is the client that has shown that it may use transactions.
	checked *goredis.Client
	// unanswered is a transaction of the current batch that the server may yet run, or nil.
	unanswered *transaction
	// writableKey is the last that the server took, or would have.
	writableKey    string
	latestKeys     latestKeys
	forbiddenSince time.Time
}

// record is a tuple's key, the names and values of its fields in turn, and the names of those that are nil.
type record struct {
	key           string
	pairs, absent []string
	size          int
}

func (w *writer) Encode(records []record, in topology.Tuple) ([]record, int, error) {
	key, err := w.key.fill(in)
	if err != nil {
		return nil, 0, topology.BadRecord(err)
	}
	r := record{key: key, size: len(key)}
	fields := w.settings.Fields
	if len(fields) == 0 {
		fields = in.Fields()
	}
	for _, field := range fields {
		value := in.Field(field)
		if value.IsNil() {
			r.absent = append(r.absent, field)
			continue
		}
		text, err := jsonrow.AppendText(nil, value)
		if err != nil {
			return nil, 0, topology.BadRecord(fmt.Errorf("field %q: %w", field, err))
		}
		r.pairs = append(r.pairs, field, string(text))
		r.size += len(field) + len(text)
	}
	if w.settings.Stream != "" && len(r.pairs) == 0 {
		return nil, 0, topology.BadRecord(errors.New("every field is nil, and a stream's entry needs one"))
	}
	w.latestKeys.add(key)
	return append(records, r), len(in.Pack()), nil // the whole tuple is held, with the fields that are not written
}

// Close leaves the connection to bolt.Close.
func (*writer) Close() error { return nil }

// Write first waits for a transaction that an earlier call left unanswered, since to send it again could repeat it.
func (w *writer) Write(ctx context.Context, batch *sink.Batch[record]) error {
	if w.unanswered != nil {
		if err := w.awaitAgain(batch); err != nil {
			return err
		}
	}
	return batch.Write(ctx, &w.policy, func(_ context.Context, tuples []int) error {
		if err := w.connect(); err != nil {
			return w.outage(err)
		}
		tx := w.send(batch.Records, tuples)
		if err := tx.await(w.conn, w.conn.patience); err != nil {
			w.unanswered = tx
			return w.explain(err)
		}
		return w.settle(batch, tx)
	})
}

// awaitAgain gives up an unanswered transaction only if the address answers other connections, as after a failover. A
// server that is only frozen will run it.
func (w *writer) awaitAgain(batch *sink.Batch[record]) error {
	tx := w.unanswered
	other := &connection{server: w.conn.server, life: w.conn.life}
	err := other.call(func(ctx context.Context) error { return other.Ping(ctx).Err() })
	other.hangUp()
	answers := err == nil || errors.As(err, new(goredis.Error))
	silence := tx.await(w.conn, w.conn.patience/5)
	if silence != nil && !answers {
		return w.explain(err)
	}
	w.unanswered = nil
	if silence != nil {
		w.conn.hangUp()
		return nil
	}
	return w.settle(batch, tx)
}

// connect checks a new client with an empty transaction. If the server refused MULTI, it would run a batch's commands
// all the same, and each retry would repeat them.
func (w *writer) connect() error {
	if w.checked != nil && w.checked == w.conn.Client {
		return nil
	}
	err := w.conn.call(func(ctx context.Context) error {
		_, err := w.conn.Pipelined(ctx, func(pipe goredis.Pipeliner) error {
			pipe.Do(ctx, "multi")
			pipe.Do(ctx, "exec")
			return nil
		})
		return err
	})
	if err == nil {
		w.checked = w.conn.Client
	}
	return err
}

func (w *writer) describe(err error) error {
	return fmt.Errorf("cannot write to %s: %w", w.settings.Hash+w.settings.Stream, err)
}

func (w *writer) explain(err error) error { return w.conn.classify(w.describe(err)) }

func (w *writer) outage(err error) error {
	w.conn.hangUp()
	return w.explain(err)
}

// settle notes what became of a transaction's records. Redis has no rollback, so some may be written though others failed.
func (w *writer) settle(batch *sink.Batch[record], tx *transaction) error {
	var failure error
	written := make([]int, 0, len(tx.tuples))
	for i, tuple := range tx.tuples {
		switch err := tx.outcome(i); {
		case err == nil:
			written = append(written, tuple)
		// A key that no field is part of is the settings' fault, and not a record's.
		case len(w.key.fields) > 0 && isReply(err, "WRONGTYPE", streamExhausted):
			batch.Refuse(tuple, fmt.Errorf("key %.200q: %w", batch.Records[tuple].key, err))
		case failure == nil || isReply(failure, "EXECABORT"):
			failure = err
		}
	}
	// A hash's records are all written again, since a retry of only some could put older values over newer ones.
	if failure != nil && w.settings.Hash != "" {
		return w.blame(failure, batch.Records, tx)
	}
	if err := w.expire(batch.Records, written); err != nil {
		return w.outage(err)
	}
	batch.Written(written...)
	if len(written) > 0 {
		w.writableKey = batch.Records[written[len(written)-1]].key
		w.conn.worked = true
	}
	if failure != nil {
		return w.blame(failure, batch.Records, tx)
	}
	return nil
}

// blame marks the error of a transaction as a suspect if a record's key or size may have caused it.
func (w *writer) blame(err error, records []record, tx *transaction) error {
	varies, large, replied := len(w.key.fields) > 0, tx.size >= largeWrite, errors.As(err, new(goredis.Error))
	cause := w.describe(err)
	if varies && len(tx.tuples) == 1 {
		cause = fmt.Errorf("cannot write to %.200q: %w", records[tx.tuples[0]].key, err)
	}
	if varies && isReply(err, "NOPERM") && !w.forbiddenAll() {
		return sink.Suspect(cause)
	}
	tooLarge := fmt.Errorf("%w; if the %d bytes are too many, raise the server's proto-max-bulk-len, client-query-buffer-limit or maxmemory", cause, tx.size)
	switch outage := w.outage(err); {
	case topology.IsFatal(outage):
		return outage
	case large && !replied:
		return sink.Unanswered(tooLarge)
	case large && isReply(err, "ERR", "OOM"):
		return sink.Suspect(tooLarge)
	case varies && isReply(err, "ERR"):
		return sink.Suspect(cause)
	default:
		return outage
	}
}

// forbiddenAll reports whether a new task has met only NOPERM for forbiddenFor. The code is the same for a key and a command.
func (w *writer) forbiddenAll() bool {
	now := w.policy.Now()
	if w.forbiddenSince.IsZero() {
		w.forbiddenSince = now
	}
	return !w.conn.worked && !w.conn.restarted && now.Sub(w.forbiddenSince) >= forbiddenFor
}

// expire follows the writes, since inside their transaction it would also expire a key that turned out to be no hash.
// A key whose time ran out between the two is written again, now together with its expiry.
func (w *writer) expire(records []record, tuples []int) error {
	ttl := time.Duration(w.settings.TTL)
	if ttl == 0 {
		return nil
	}
	return w.conn.call(func(ctx context.Context) error {
		pipe, exists := w.conn.Pipeline(), map[string]*goredis.BoolCmd{}
		for _, tuple := range tuples {
			if key := records[tuple].key; exists[key] == nil {
				exists[key] = pipe.PExpire(ctx, key, ttl)
			}
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
		again := w.conn.TxPipeline()
		for _, tuple := range tuples {
			if r := records[tuple]; !exists[r.key].Val() {
				w.queue(ctx, again, r)
				again.PExpire(ctx, r.key, ttl)
			}
		}
		_, err := again.Exec(ctx)
		return err
	})
}
