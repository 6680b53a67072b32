package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	goredis "github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/galestream/gale/internal/servers/kafka"
)

func jsonLines(records []record) []byte {
	lines := make([]byte, 0, 160*len(records))
	for i := range records {
		lines = append(jsonLayout.append(lines, &records[i]), '\n')
	}
	return lines
}

func (t *trial) output() string { return filepath.Join(t.dir, "out") }

// createOutput creates a file that takeOutput will read.
func (t *trial) createOutput() (*os.File, error) {
	if err := os.MkdirAll(t.output(), 0o700); err != nil {
		return nil, err
	}
	return os.CreateTemp(t.output(), "")
}

func (t *trial) takeOutput() (got tally, _ error) {
	defer os.RemoveAll(t.output())
	paths, err := filepath.Glob(filepath.Join(t.output(), "[^.]*"))
	for _, path := range paths {
		text, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr)
		got.addText(string(text))
	}
	return got, err
}

// fileSink's plain form syncs each batch, while the next is gathered.
func fileSink(_ context.Context, t *trial) (sink, error) {
	file, err := t.createOutput()
	t.onClose(func() { file.Close() })
	write := func(records []record) error {
		_, err := file.Write(jsonLines(records))
		return errors.Join(err, file.Sync())
	}
	return sink{bolt: fmt.Sprintf("type: file, with: {dir: %q}", t.output()), writers: 1, batch: 20_000, write: write, take: t.takeOutput}, err
}

func logSink(ctx context.Context, t *trial) (sink, error) {
	out, err := fileSink(ctx, t)
	out.bolt = "type: log"
	return out, err
}

// topic is a trial's own, with four partitions.
type topic struct {
	broker     *kafka.Broker
	producer   *kgo.Client
	name, with string
}

func openTopic(ctx context.Context, t *trial) (*topic, error) {
	broker, err := t.kafka()
	if err != nil {
		return nil, err
	}
	if err := broker.CreateTopic(ctx, t.name, 4); err != nil {
		return nil, err
	}
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr), kgo.DefaultProduceTopic(t.name))
	if err != nil {
		return nil, err
	}
	t.onClose(producer.Close)
	return &topic{broker, producer, t.name, fmt.Sprintf("brokers: [%q], topic: %s", broker.Addr, t.name)}, nil
}

// consume reads the first n committed records.
func (p *topic) consume(ctx context.Context, n int, use func(*kgo.Record)) error {
	consumer, err := kgo.NewClient(kgo.SeedBrokers(p.broker.Addr), kgo.ConsumeTopics(p.name), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer consumer.Close()
	for n > 0 && err == nil {
		fetches := consumer.PollFetches(ctx)
		fetches.EachRecord(use)
		n, err = n-fetches.NumRecords(), fetches.Err()
	}
	return err
}

func (p *topic) sink(ctx context.Context) sink {
	write := func(records []record) error {
		batch := make([]*kgo.Record, len(records))
		for i := range records {
			batch[i] = kgo.KeySliceRecord([]byte(records[i].Meter), jsonLayout.append(make([]byte, 0, 160), &records[i]))
		}
		return p.producer.ProduceSync(ctx, batch...).FirstErr()
	}
	return sink{bolt: "type: kafka, with: {" + p.with + ", key: meter}", writers: 2, batch: 5000, write: write}
}

func kafkaSink(ctx context.Context, t *trial) (sink, error) {
	topic, err := openTopic(ctx, t)
	if err != nil {
		return sink{}, err
	}
	out := topic.sink(ctx)
	out.take = func() (got tally, _ error) {
		if err := topic.consume(ctx, t.n, func(k *kgo.Record) { got.addText(string(k.Value)) }); err != nil {
			return got, err
		}
		admin := kadm.NewClient(topic.producer)
		ends, err := admin.ListEndOffsets(ctx, topic.name)
		if err != nil {
			return got, err
		}
		deleted, err := admin.DeleteRecords(ctx, ends.Offsets())
		return got, errors.Join(err, deleted.Error())
	}
	return out, nil
}

var columns = strings.Split(strings.Trim(fields, "[]"), ", ")

// postgresSink's bare client inserts with COPY, and upserts from arrays.
func postgresSink(upsert bool) func(context.Context, *trial) (sink, error) {
	return func(ctx context.Context, t *trial) (out sink, _ error) {
		server, err := t.postgres()
		if err != nil {
			return out, err
		}
		conn, err := pgx.Connect(ctx, server.URL())
		if err != nil {
			return out, err
		}
		t.onClose(func() { conn.Close(context.WithoutCancel(ctx)) })
		with, inputs, constraint := fmt.Sprintf("url: %q, table: %s", server.URL(), t.name), "", ""
		out = sink{writers: 1, batch: 10_000, write: func(records []record) error { return copyRows(ctx, conn, t.name, records) }}
		if upsert {
			with, inputs, constraint = with+", key: [id]", ", "+by("id"), "primary key"
			out.write = func(records []record) error { return upsertRows(ctx, conn, t.name, records) }
		}
		out.bolt = "type: postgres, with: {" + with + "}" + inputs
		out.take = func() (got tally, _ error) {
			err := conn.QueryRow(ctx, "select count(*), coalesce(sum(watts), 0) from "+t.name).Scan(&got.rows, &got.watts)
			_, emptyErr := conn.Exec(ctx, "truncate "+t.name+"; checkpoint")
			return got, errors.Join(err, emptyErr)
		}
		_, err = conn.Exec(ctx, fmt.Sprintf("create table %s (id bigint %s, ts bigint, meter text, site text, watts int, price numeric, note text)", t.name, constraint))
		return out, err
	}
}

func copyRows(ctx context.Context, conn *pgx.Conn, table string, records []record) error {
	var text strings.Builder
	var line []byte
	for i := range records {
		line = append(csvLayout.append(line[:0], &records[i]), '\n')
		text.Write(line)
	}
	_, err := conn.PgConn().CopyFrom(ctx, strings.NewReader(text.String()), "copy "+table+" from stdin (delimiter ',')")
	return err
}

func upsertRows(ctx context.Context, conn *pgx.Conn, table string, records []record) error {
	var ids, times, watts []int64
	var meters, sites, prices, notes []string
	for _, r := range records {
		ids, times, watts = append(ids, r.ID), append(times, r.TS), append(watts, r.Watts)
		meters, sites, prices, notes = append(meters, r.Meter), append(sites, r.Site), append(prices, r.Price), append(notes, r.Note)
	}
	_, err := conn.Exec(ctx, "insert into "+table+` select * from unnest($1::bigint[], $2::bigint[], $3::text[], $4::text[], $5::bigint[], $6::text[]::numeric[], $7::text[])
		on conflict (id) do update set (`+strings.Join(columns[1:], ",")+") = (excluded."+strings.Join(columns[1:], ",excluded.")+")",
		ids, times, meters, sites, watts, prices, notes)
	return err
}

// redisSink's bare client sends pipelines. put adds a command to one, and get returns the watts of all that is stored.
func redisSink(ctx context.Context, t *trial, with string, put func(goredis.Pipeliner, int64, []any), get func(*goredis.Client) ([]any, error)) (sink, error) {
	server, err := t.redis()
	if err != nil {
		return sink{}, err
	}
	write := func(records []record) error {
		commands := server.Client.Pipeline()
		for _, r := range records {
			put(commands, r.ID, []any{"id", r.ID, "ts", r.TS, "meter", r.Meter, "site", r.Site, "watts", r.Watts, "price", r.Price, "note", r.Note})
		}
		_, err := commands.Exec(ctx)
		return err
	}
	take := func() (got tally, _ error) {
		stored, err := get(server.Client)
		for _, watts := range stored {
			got.add(atoi(fmt.Sprint(watts)))
		}
		return got, errors.Join(err, server.Client.FlushAll(ctx).Err())
	}
	return sink{bolt: fmt.Sprintf("type: redis, with: {url: %q, %s}, %s", server.URL(), with, by("id")), writers: 2, batch: 1000, write: write, take: take}, nil
}

func redisStream(ctx context.Context, t *trial) (sink, error) {
	put := func(p goredis.Pipeliner, _ int64, values []any) {
		p.XAdd(ctx, &goredis.XAddArgs{Stream: "stream", Values: values})
	}
	return redisSink(ctx, t, "stream: stream", put, func(db *goredis.Client) (watts []any, _ error) {
		entries, err := db.XRange(ctx, "stream", "-", "+").Result()
		for _, entry := range entries {
			watts = append(watts, entry.Values["watts"])
		}
		return watts, err
	})
}

func redisHashes(ctx context.Context, t *trial) (sink, error) {
	put := func(p goredis.Pipeliner, id int64, values []any) {
		p.HSet(ctx, "r:"+strconv.FormatInt(id, 10), values...)
	}
	return redisSink(ctx, t, `hash: "r:{id}"`, put, func(db *goredis.Client) (watts []any, _ error) {
		keys, err := db.Keys(ctx, "r:*").Result()
		for some := range slices.Chunk(keys, 10_000) {
			got, getErr := db.Eval(ctx, "local w = {} for i, k in ipairs(KEYS) do w[i] = redis.call('hget', k, 'watts') end return w", some).Slice()
			watts, err = append(watts, got...), errors.Join(err, getErr)
		}
		return watts, err
	})
}
