package local_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/transform"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// fieldLog keeps what a run logs about fields.
type fieldLog struct {
	mu   sync.Mutex
	text string
}

func (l *fieldLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, message, _ := strings.Cut(string(line), "level="); strings.Contains(message, "this field") {
		l.text += message
	}
	return len(line), nil
}

func (l *fieldLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text
}

func (l *fieldLog) await(t *testing.T, want string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); l.String() != want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the log has\n%swant\n%s", l, want)
		}
	}
}

func (l *fieldLog) options() local.Options {
	return local.Options{Log: slog.New(slog.NewTextHandler(l, nil))}
}

func mustBuild(t *testing.T, b *topology.Builder) *topology.Topology {
	t.Helper()
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	return built
}

func writeRecords(t *testing.T, path, records string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(records), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAShortRunReportsTheFieldsThatNoTaskFound(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeRecords(t, filepath.Join(dir, "a"), `{"amount":5,"note":null,"user":{"name":"Ada"}}`+"\n")
	writeRecords(t, filepath.Join(dir, "b"), `{"coupon":"x"}`+"\n")
	path, fields := topology.Glob(filepath.Join(dir, "*")), []string{"amout", "note", "coupon", "user.nmae"}
	for _, guarantee := range []topology.Guarantee{topology.AtMostOnce, topology.AtLeastOnce, topology.ExactlyOnce} {
		b := topology.New("typos")
		b.Config.Guarantee = guarantee
		b.UseSpout("in", file.Spout{Path: path, Format: file.JSONL, Fields: fields}).Parallelism(3)
		b.UseSpout("lines", file.Spout{Path: path})
		b.UseBolt("parse", transform.JSON{Fields: fields[:3]}).Shuffle("lines").Parallelism(2)
		log := new(fieldLog)
		if _, err := local.Run(t.Context(), mustBuild(t, b), log.options()); err != nil {
			t.Fatal(err)
		}
		const want = `WARN msg="no record had this field" component=in field=amout nearest_key=amount
WARN msg="no record had this field" component=in field=user.nmae nearest_key=user.name
WARN msg="no record had this field" component=parse field=amout nearest_key=amount
`
		if got := log.String(); !strings.HasSuffix(got, want) || strings.Count(got, "no record had") != 3 {
			t.Errorf("%s logged\n%s", guarantee, got)
		}
	}
}

func TestAnEndlessRunMentionsARareFieldUntilARecordHasIt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeRecords(t, filepath.Join(dir, "a"), `{"id":1}`+"\n")
	b := topology.New("rare")
	b.UseSpout("in", file.Spout{Path: topology.Glob(filepath.Join(dir, "*")), Format: file.JSONL, Fields: []string{"error"}, Follow: true})
	log := new(fieldLog)
	run := local.Start(t.Context(), mustBuild(t, b), log.options())
	want := `INFO msg="no record so far has had this field" component=in field=error nearest_key=id` + "\n"
	log.await(t, want)
	writeRecords(t, filepath.Join(dir, "b"), `{"id":2,"error":null}`+"\n")
	want += `INFO msg="a record has now had this field" component=in field=error` + "\n"
	log.await(t, want)
	if _, err := run.Stop(); err != nil || log.String() != want {
		t.Errorf("it ended with %v, and logged\n%s", err, log)
	}
}

func TestAnEndlessRunWarnsOfALikelyMistake(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "a")
	writeRecords(t, path, `{"amount":1}`+"\n")
	const warning = `WARN msg="no record so far has had this field" component=in field=%s nearest_key=amount` + "\n"
	for _, fields := range [][]string{{"amout"}, {"total", "user"}} {
		b := topology.New("typo")
		b.UseSpout("in", file.Spout{Path: topology.Glob(path), Format: file.JSONL, Fields: fields, Follow: true})
		log, want := new(fieldLog), ""
		for _, field := range fields {
			want += fmt.Sprintf(warning, field)
		}
		run := local.Start(t.Context(), mustBuild(t, b), log.options())
		log.await(t, want)
		if _, err := run.Stop(); err != nil {
			t.Error(err)
		}
	}
}
