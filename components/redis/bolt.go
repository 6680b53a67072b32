package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/galestream/gale/components/internal/batching"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/components/tlsconfig"
	"github.com/galestream/gale/topology"
)

// Bolt writes each tuple to a hash or a stream, and acks it after the server's reply. It writes at least once,
// in a topology that takes checkpoints too.
type Bolt struct {
	URL      topology.Secret     `json:"url" doc:"Required. The server, as redis://user@host:6379/0, rediss://host for TLS, or unix:///path"`
	Password topology.Secret     `json:"password,omitzero" doc:"The password, in place of one in the URL"`
	TLS      *tlsconfig.Settings `json:"tls,omitempty" doc:"Requires TLS, with these files. By default the URL's scheme decides"`
	Hash     string              `json:"hash,omitempty" doc:"The key of the hash to set fields in, where {name} stands for a field's value, as in user:{id}. Give this or stream"`
	Stream   string              `json:"stream,omitempty" doc:"The key of the stream to add entries to, where {name} stands for a field's value. Give this or hash"`
	Fields   []string            `json:"fields,omitempty" doc:"The fields to write. By default, all"`
	TTL      topology.Duration   `json:"ttl,omitempty" doc:"How long after its last write a hash expires. By default it does not"`
	MaxLen   int64               `json:"max_len,omitempty" doc:"Trims a stream to about this many entries, whether they have been read or not. By default it is not trimmed"`
}

// About describes the type for the reference.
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
		return fault("hash", "a redis bolt needs either hash or stream: the key to write to")
	case b.TTL != 0 && (b.Hash == "" || time.Duration(b.TTL) < time.Millisecond):
		return fault("ttl", "it is for a hash, and must be at least 1ms")
	case b.MaxLen != 0 && (b.Stream == "" || b.MaxLen < 0):
		return fault("max_len", "it is for a stream, and must be positive")
	}
	setting := "hash"
	if b.Hash == "" {
		setting = "stream"
	}
	key, err := parseTemplate(b.Hash + b.Stream)
	if err != nil {
		return fault(setting, "%v", err)
	}
	for _, field := range key.fields {
		err = cmp.Or(err, batching.CheckField(inputs, "with."+setting, field))
	}
	for _, field := range b.Fields {
		err = cmp.Or(err, batching.CheckField(inputs, "with.fields", field))
	}
	if err != nil || b.Hash == "" {
		return err
	}
	return batching.CheckOrder(inputs, key.fields)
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
	s := &sink{settings: b, key: key, conn: conn}
	// A wrong password shows at once. A user may lack the right to ping, and still have that to write.
	if err := conn.Ping(task.Context()).Err(); err != nil && !replied(err, "NOPERM") {
		err = s.explain(err)
		if topology.IsFatal(err) {
			return nil, errors.Join(err, conn.Close())
		}
		task.Report(err)
	}
	s.Writer = batching.Start(task, s.write)
	return s, nil
}

type sink struct {
	*batching.Writer
	settings Bolt
	key      template
	conn     *connection
}

func (s *sink) Close() error { return s.conn.closeAfter(func() { s.Writer.Close() }) }

func (s *sink) explain(err error) error {
	return s.conn.judge(fmt.Errorf("cannot write to %s: %w", s.settings.Hash+s.settings.Stream, err))
}

// write sends a batch as one transaction. A server that is full or read-only then takes none of it, so a retry repeats nothing.
func (s *sink) write(ctx context.Context, batch []topology.Tuple) (map[int]error, error) {
	refused, keys, tx := map[int]error{}, make([]string, len(batch)), s.conn.TxPipeline()
	var owners []int
	for i, in := range batch {
		var err error
		keys[i], err = s.queue(ctx, tx, in)
		if err != nil {
			refused[i] = err
		}
		owners = append(owners, slices.Repeat([]int{i}, tx.Len()-len(owners))...)
	}
	if len(owners) == 0 {
		return refused, nil
	}
	commands, err := tx.Exec(ctx)
	if _, isReply := errors.AsType[goredis.Error](err); err != nil && !isReply {
		return nil, s.explain(err)
	}
	for i, command := range commands {
		switch err := command.Err(); {
		case err == nil:
		// A key that no field is part of is the settings' fault.
		case len(s.key.fields) > 0 && replied(err, "WRONGTYPE", "ERR The stream has exhausted"):
			refused[owners[i]] = fmt.Errorf("key %.200q: %w", keys[owners[i]], err)
		default:
			return nil, s.explain(cause(commands, err))
		}
	}
	s.conn.worked = true
	return refused, s.expire(ctx, keys, refused)
}

// cause returns the error for which the server aborted a transaction, or else err.
func cause(commands []goredis.Cmder, err error) error {
	if i := slices.IndexFunc(commands, func(c goredis.Cmder) bool { return c.Err() != nil && !replied(c.Err(), "EXECABORT") }); i >= 0 && replied(err, "EXECABORT") {
		return commands[i].Err()
	}
	return err
}

// queue adds a tuple's commands, unless it fails.
func (s *sink) queue(ctx context.Context, tx goredis.Pipeliner, in topology.Tuple) (key string, err error) {
	key, err = s.key.fill(in)
	if err != nil {
		return "", err
	}
	fields := s.settings.Fields
	if len(fields) == 0 {
		fields = in.Fields()
	}
	var pairs, absent []string
	for _, field := range fields {
		if value := in.Field(field); value.IsNil() {
			absent = append(absent, field)
		} else if text, err := textOf(value); err != nil {
			return "", fmt.Errorf("field %q: %w", field, err)
		} else {
			pairs = append(pairs, field, text)
		}
	}
	if s.settings.Stream != "" {
		if len(pairs) == 0 {
			return "", errors.New("every field is nil, and a stream's entry needs one")
		}
		tx.XAdd(ctx, &goredis.XAddArgs{Stream: key, MaxLen: s.settings.MaxLen, Approx: true, Values: pairs})
		return key, nil
	}
	if len(pairs) > 0 {
		tx.HSet(ctx, key, pairs)
	}
	if len(absent) > 0 {
		tx.HDel(ctx, key, absent...)
	}
	return key, nil
}

// expire follows the writes, since inside their transaction it would also expire a key that turned out to be no hash.
func (s *sink) expire(ctx context.Context, keys []string, refused map[int]error) error {
	if s.settings.TTL == 0 {
		return nil
	}
	pipe := s.conn.Pipeline()
	for i, key := range keys {
		if refused[i] == nil {
			pipe.PExpire(ctx, key, time.Duration(s.settings.TTL))
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return s.explain(err)
	}
	return nil
}

// textOf returns text and bytes as they are, a time in RFC 3339, and anything else as JSON.
func textOf(value topology.Value) (string, error) {
	switch v := value.Any().(type) {
	case string:
		return v, nil
	case []byte:
		return string(v), nil
	case time.Time:
		return v.UTC().Format(time.RFC3339Nano), nil
	}
	text, err := jsonrow.AppendValue(nil, value)
	return string(text), err
}
