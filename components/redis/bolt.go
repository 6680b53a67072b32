package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/components/tlsconfig"
	"github.com/galestream/gale/topology"
)

// Bolt writes each tuple to a hash or a stream, and acks it after the server's reply. It writes at least once,
// in a topology that takes checkpoints too.
type Bolt struct {
	URL      topology.Secret     `json:"url" place:"url" doc:"Required. The server, as redis://user@host:6379/0, rediss://host for TLS, or unix:///path"`
	Password topology.Secret     `json:"password,omitzero" doc:"The password, in place of one in the URL"`
	TLS      *tlsconfig.Settings `json:"tls,omitempty" doc:"Requires TLS, with these files. By default the URL's scheme decides"`
	Hash     string              `json:"hash,omitempty" place:"template" doc:"The key of the hash to set fields in, where {name} stands for a field's value, as in user:{id}. Give this or stream"`
	Stream   string              `json:"stream,omitempty" place:"template" doc:"The key of the stream to add entries to, where {name} stands for a field's value. Give this or hash"`
	Fields   []string            `json:"fields,omitempty" doc:"The fields to write. By default, all"`
	TTL      topology.Duration   `json:"ttl,omitempty" doc:"How long after its last write a hash expires. By default it does not"`
	MaxLen   int64               `json:"max_len,omitempty" doc:"Trims a stream to about this many entries, whether they have been read or not. By default it is not trimmed"`
}

// About describes it for `gale components`.
func (Bolt) About() string {
	return "Sets each tuple's fields in a Redis hash, or adds them to a stream as an entry, at least once. It emits nothing."
}

func (b Bolt) server() server { return server{b.URL, b.Password, b.TLS} }

// Declare implements topology.BoltType.
func (b Bolt) Declare(inputs []topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, cmp.Or(b.server().check(), b.check(inputs))
}

func (b Bolt) check(inputs []topology.Source) error {
	switch {
	case (b.Hash == "") == (b.Stream == ""):
		return setting.Errorf("hash", "a redis bolt needs either hash or stream: the key to write to")
	case b.TTL != 0 && (b.Hash == "" || time.Duration(b.TTL) < time.Millisecond):
		return setting.Errorf("ttl", "it is for a hash, and must be at least 1ms")
	case b.MaxLen != 0 && (b.Stream == "" || b.MaxLen < 0):
		return setting.Errorf("max_len", "it is for a stream, and must be positive")
	}
	keySetting := "hash"
	if b.Hash == "" {
		keySetting = "stream"
	}
	key, err := parseTemplate(b.Hash + b.Stream)
	if err != nil {
		return setting.Wrap(keySetting, err)
	}
	for _, field := range key.fields {
		err = cmp.Or(err, setting.CheckField(inputs, keySetting, field))
	}
	for _, field := range b.Fields {
		err = cmp.Or(err, setting.CheckField(inputs, "fields", field))
	}
	if err != nil || b.Hash == "" {
		return err
	}
	return setting.CheckOrder(inputs, key.fields)
}

// OpenBolt implements topology.BoltType.
func (b Bolt) OpenBolt(task topology.Task) (topology.Bolt, error) {
	key, err := parseTemplate(b.Hash + b.Stream)
	if err != nil {
		return nil, topology.Fatal(err)
	}
	conn, err := b.server().open(task)
	if err != nil {
		return nil, err
	}
	w := &writer{settings: b, key: key, conn: conn}
	// A wrong password shows at once. A user may lack the right to ping, and still have that to write.
	if err := conn.Ping(task.Context()).Err(); err != nil && !isReply(err, "NOPERM") {
		err = w.explain(err)
		if topology.IsFatal(err) {
			return nil, errors.Join(err, conn.Close())
		}
		task.Report(err)
	}
	return bolt{sink.NewDatabase(task, w), conn}, nil
}

// bolt is one task of a Bolt.
type bolt struct {
	sink.Database[record]
	conn *connection
}

func (b bolt) Close() error { return b.conn.closeAfter(func() { b.Database.Close() }) }

// writer is the sink.Sink of one task.
type writer struct {
	settings Bolt
	key      template
	conn     *connection
}

// record is a tuple's key, the names and values of its fields in turn, and the names of those that are nil.
type record struct {
	key           string
	pairs, absent []string
}

// Close leaves the connection to bolt.Close, which also closes it to interrupt a write.
func (*writer) Close() error { return nil }

func (w *writer) explain(err error) error {
	return w.conn.classify(fmt.Errorf("cannot write to %s: %w", w.settings.Hash+w.settings.Stream, err))
}

// Write sends a batch as one transaction. A server that is full or read-only then takes none of it, so a retry repeats nothing.
func (w *writer) Write(ctx context.Context, batch *sink.Batch[record]) error {
	clear(batch.Failed) // what an earlier try refused may be taken now
	tx := w.conn.TxPipeline()
	// owners has, for each command, the number of its record.
	var owners []int
	for i, r := range batch.Records {
		w.queue(ctx, tx, r)
		owners = append(owners, slices.Repeat([]int{i}, tx.Len()-len(owners))...)
	}
	commands, err := tx.Exec(ctx)
	if err != nil && !errors.As(err, new(goredis.Error)) {
		return w.explain(err)
	}
	for i, command := range commands {
		switch err := command.Err(); {
		case err == nil:
		// A key that no field is part of is the settings' fault, and not a record's.
		case len(w.key.fields) > 0 && isReply(err, "WRONGTYPE", streamExhausted):
			batch.Refuse(owners[i], fmt.Errorf("key %.200q: %w", batch.Records[owners[i]].key, err))
		default:
			return w.explain(abortCause(commands, err))
		}
	}
	w.conn.worked = true
	return w.expire(ctx, batch)
}

// abortCause returns the error for which the server aborted a transaction, or else err.
func abortCause(commands []goredis.Cmder, err error) error {
	if i := slices.IndexFunc(commands, func(c goredis.Cmder) bool { return c.Err() != nil && !isReply(c.Err(), "EXECABORT") }); i >= 0 && isReply(err, "EXECABORT") {
		return commands[i].Err()
	}
	return err
}

func (w *writer) Encode(records []record, in topology.Tuple) ([]record, int, error) {
	key, err := w.key.fill(in)
	if err != nil {
		return nil, 0, topology.BadRecord(err)
	}
	r := record{key: key}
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
	}
	if w.settings.Stream != "" && len(r.pairs) == 0 {
		return nil, 0, topology.BadRecord(errors.New("every field is nil, and a stream's entry needs one"))
	}
	return append(records, r), len(in.Pack()), nil // the whole tuple is held, with the fields that are not written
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

// expire follows the writes, since inside their transaction it would also expire a key that turned out to be no hash.
func (w *writer) expire(ctx context.Context, batch *sink.Batch[record]) error {
	if w.settings.TTL == 0 {
		return nil
	}
	pipe := w.conn.Pipeline()
	for i, r := range batch.Records {
		if batch.Failed[i] == nil {
			pipe.PExpire(ctx, r.key, time.Duration(w.settings.TTL))
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return w.explain(err)
	}
	return nil
}
