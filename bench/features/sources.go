package main

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/transform"
)

const (
	asJSON = "format: jsonl, fields: " + fields
	typed  = "types: {id: int, ts: int, watts: int, price: decimal}"
)

// files is an input of the file spout.
type files struct {
	// name is the same for inputs with the same bytes.
	name, with string
	layout     *layout
	// A file has first, then the records with between, then last and a line break. between is a line break by default.
	first, between, last string
	// perFile is the records in each file. By default there is one file.
	perFile int
	encode  func(io.Writer) io.WriteCloser
	decode  func(io.Reader) (io.Reader, error)
}

var (
	jsonFile  = files{name: "jsonl", with: asJSON, layout: &jsonLayout}
	jsonText  = files{name: "jsonl", with: "format: lines", layout: &jsonLayout}
	logText   = files{name: "log", with: "format: lines", layout: &logLayout}
	multiLine = files{name: "traces", with: `record_start: '^#\d+ '`, layout: &logLayout, between: "\n\tat Meter.read(Meter.java:42)\n"}
	manyFiles = files{name: "many", with: asJSON, layout: &jsonLayout, perFile: 100}
	jsonArray = files{name: "array", with: "format: json, fields: " + fields, layout: &jsonLayout, first: "[\n", between: ",\n", last: "\n]"}
	csvFile   = files{name: "csv", with: "format: csv, fields: " + fields + ", " + typed, layout: &csvLayout, first: "id,ts,meter,site,watts,price,note\n"}
	gzipFile  = files{
		name: "gzip", with: asJSON, layout: &jsonLayout,
		encode: func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		decode: func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	}
	latinFile = files{
		name: "latin", with: csvFile.with + ", encoding: windows-1252", layout: &csvLayout, first: csvFile.first,
		encode: func(w io.Writer) io.WriteCloser { return transform.NewWriter(w, charmap.Windows1252.NewEncoder()) },
		decode: func(r io.Reader) (io.Reader, error) { return charmap.Windows1252.NewDecoder().Reader(r), nil },
	}
)

// paths writes the files, unless an earlier row has.
func (f files) paths(t *trial) ([]string, error) {
	dir := filepath.Join(t.root, fmt.Sprint(f.name, "-", t.n))
	return once(&t.inputs, dir, func() (paths []string, err error) {
		t.inputs.onClose(func() { _ = os.RemoveAll(dir) })
		defer unix.Sync() // so that the disk is quiet when a job is timed
		err = os.Mkdir(dir, 0o700)
		for from, step := 0, cmp.Or(f.perFile, t.n); from < t.n && err == nil; from += step {
			paths = append(paths, filepath.Join(dir, fmt.Sprintf("%09d", from)))
			err = f.write(paths[len(paths)-1], from, min(from+step, t.n))
		}
		return paths, err
	})
}

func (f files) write(path string, from, to int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	encoder := io.WriteCloser(file)
	if f.encode != nil {
		encoder = f.encode(file)
	}
	w, before := bufio.NewWriterSize(encoder, 64<<10), f.first
	for line := range f.layout.lines(from, to) {
		_, _ = w.WriteString(before + line) // Flush returns the error
		before = cmp.Or(f.between, "\n")
	}
	_, _ = w.WriteString(f.last + "\n")
	return errors.Join(w.Flush(), encoder.Close())
}

func (f files) read(path string, yield func(*record)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	in := io.Reader(file)
	if f.decode != nil {
		in, err = f.decode(in)
	}
	if err != nil {
		return err
	}
	return f.layout.scan(in, yield)
}

func (f files) source(_ context.Context, t *trial) (source, error) {
	paths, err := f.paths(t)
	if err != nil {
		return source{}, err
	}
	return source{
		spout: fmt.Sprintf(`type: file, with: {path: "%s/*", %s}`, filepath.Dir(paths[0]), f.with),
		read: func(yield func(*record)) (err error) {
			for _, path := range paths {
				err = errors.Join(err, f.read(path, yield))
			}
			return err
		},
	}, nil
}

func generated(n int) func(yield func(*record)) error {
	return func(yield func(*record)) error {
		r := new(record)
		for i := range n {
			*r = recordAt(i)
			yield(r)
		}
		return nil
	}
}

// fill writes all the records to a sink.
func fill(t *trial, out sink) error {
	return pipeline{}.runPlain(source{read: generated(t.n)}, out, new(tally))
}

func kafkaSource(ctx context.Context, t *trial) (source, error) {
	topic, err := openTopic(ctx, t)
	if err != nil {
		return source{}, err
	}
	return source{
		spout: fmt.Sprintf("type: kafka, with: {%s, stop_at_end: true, format: json, fields: %s}", topic.with, fields),
		read: func(yield func(*record)) error {
			r := new(record)
			return topic.consume(ctx, t.n, func(k *kgo.Record) { jsonLayout.parse(string(k.Value), yield, r) })
		},
	}, fill(t, topic.sink(ctx))
}

func redisSource(ctx context.Context, t *trial) (source, error) {
	server, err := t.redis()
	if err != nil {
		return source{}, err
	}
	out, err := redisStream(ctx, t)
	if err != nil {
		return source{}, err
	}
	db := server.Client
	read := func(yield func(*record)) error {
		err := db.XGroupCreate(ctx, "stream", "bare", "0").Err()
		for left := t.n; left > 0 && err == nil; {
			streams, readErr := db.XReadGroup(ctx, &goredis.XReadGroupArgs{Group: "bare", Consumer: "a", Streams: []string{"stream", ">"}, Count: 1000}).Result()
			if readErr != nil {
				return readErr
			}
			var ids []string
			for _, m := range streams[0].Messages {
				text := func(field string) string { return m.Values[field].(string) } //nolint:forcetypeassert // Redis has only text
				yield(&record{atoi(text("id")), atoi(text("ts")), text("meter"), text("site"), atoi(text("watts")), text("price"), text("note")})
				ids = append(ids, m.ID)
			}
			left -= len(ids)
			err = db.XAck(ctx, "stream", "bare", ids...).Err()
		}
		return err
	}
	allAcked := func(g goredis.XInfoGroup) bool {
		return g.Name == "gale" && g.EntriesRead == int64(t.n) && g.Pending == 0
	}
	return source{
		spout: fmt.Sprintf("type: redis, with: {url: %q, stream: stream, group: gale, fields: %s, %s}", server.URL(), fields, typed),
		read:  read,
		drive: func(ctx context.Context, _ endpoint) error {
			return poll(ctx, func() bool { return slices.ContainsFunc(db.XInfoGroups(ctx, "stream").Val(), allAcked) })
		},
	}, fill(t, out)
}

func poll(ctx context.Context, done func() bool) error {
	for !done() && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
	return ctx.Err()
}

const (
	// pythonReader is the start of the spout and of its ceiling.
	pythonReader = "import json, sys\nrows = (json.loads(line) for line in open(sys.argv[1], encoding='utf-8'))\n"
	pythonLoop   = pythonReader + "for row in rows: row['site']"
	pythonSpout  = pythonReader + `import gale
class Rows(gale.Spout):
    def next(self):
        row = next(rows, None)
        self.emit(*row.values()) if row else self.end()
Rows().run()`
)

func pythonSource(ctx context.Context, t *trial) (source, error) {
	paths, err := jsonFile.paths(t)
	if err != nil {
		return source{}, err
	}
	in, err := jsonFile.source(ctx, t)
	in.spout = fmt.Sprintf("type: shell, with: {command: [python3, -c, %q, %q], fields: %s}", pythonSpout, paths[0], fields)
	return in, err
}

// barePython decodes the file in a loop.
func barePython(ctx context.Context, t *trial) error {
	paths, err := jsonFile.paths(t)
	if err != nil {
		return err
	}
	return exec.CommandContext(ctx, "python3", "-c", pythonLoop, paths[0]).Run()
}
