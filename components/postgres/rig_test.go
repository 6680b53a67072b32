package postgres_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/components/postgres"
	server "github.com/galestream/gale/internal/servers/postgres"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// pipeline is a topology that writes numbers to the table t in a schema of its own. It can be stopped and resumed.
type pipeline struct {
	database
	schema, url, stateDir string
	tasks, sent           int
	patience              time.Duration
	feed                  chan []any
	log                   *logBook
	stop                  func() local.Result
}

type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.ReplaceAll(l.text.String(), `\"`, `"`)
}

var notInAName = regexp.MustCompile(`\W`)

func newPipeline(t *testing.T, s *server.Server, guarantee topology.Guarantee) *pipeline {
	name := t.Name()[strings.Index(t.Name(), "/")+1:]
	p := &pipeline{database: database{t, s, guarantee}, schema: strings.ToLower(notInAName.ReplaceAllString(name, "_")),
		url: s.URL(), stateDir: t.TempDir(), tasks: 1, feed: make(chan []any, 100)}
	p.in("create schema @; create table @.t (n int check (n >= 0), filler text)")
	return p
}

// in runs statements in which @ stands for the schema.
func (p *pipeline) in(statements string) string {
	p.Helper()
	return p.sql(strings.ReplaceAll(statements, "@", p.schema))
}

func (p *pipeline) bolt() postgres.Bolt {
	return postgres.Bolt{URL: topology.Secret{Text: p.url}, Schema: p.schema, Table: "t"}
}

func (p *pipeline) run() {
	p.Helper()
	b := topology.New("test")
	b.Config.Guarantee = p.guarantee
	options := local.Options{}
	if p.guarantee == topology.ExactlyOnce {
		b.Config.CheckpointInterval = topology.Duration(50 * time.Millisecond)
		options.StateDir = p.stateDir
	}
	b.Spout("rows", func(topology.Task) (topology.Spout, error) { return list{p.feed}, nil }).Fields("n", "filler")
	b.Bolt("out", p.bolt().Hasty(cmp.Or(p.patience, time.Minute), 15*time.Second)).ByFields("rows", "n").Parallelism(p.tasks)
	built, err := b.Build()
	if err != nil {
		p.Fatal(err)
	}
	log, drain, done := new(logBook), make(chan struct{}), make(chan struct{})
	options.Log, options.Drain = slog.New(slog.NewTextHandler(log, nil)), drain
	var result local.Result
	go func() {
		defer close(done)
		result, err = local.Run(p.Context(), built, options)
	}()
	p.Cleanup(func() {
		<-done
		if p.Failed() {
			p.Log(log)
		}
	})
	p.log = log
	p.stop = func() local.Result {
		close(drain)
		<-done
		if err != nil {
			p.Fatal(err)
		}
		return result
	}
}

func (p *pipeline) send(count int, filler string) {
	for range count {
		p.feed <- []any{p.sent, filler}
		p.sent++
	}
}

// write sends numbers and waits for them, so that each call has commits of its own.
func (p *pipeline) write(count int) {
	p.Helper()
	p.send(count, "")
	p.await("the rows", func() bool {
		return p.in(fmt.Sprint("select count(distinct n) from @.t where n >= ", p.sent-count)) == fmt.Sprint(count)
	})
}

// wantAll waits for every number, and checks that none is there twice.
func (p *pipeline) wantAll() {
	p.Helper()
	p.await("all the rows", func() bool { return p.in("select count(distinct n) from @.t") == fmt.Sprint(p.sent) })
	p.want("select count(*) from "+p.schema+".t", fmt.Sprint(p.sent))
}

func (p *pipeline) awaitLog(pattern string) []string {
	p.Helper()
	var match []string
	p.await(pattern+" in the log", func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.log.String())
		return match != nil
	})
	return match
}

// wantNoAlarm writes more, and stops.
func (p *pipeline) wantNoAlarm() {
	p.Helper()
	p.write(10)
	p.stop()
	if strings.Contains(p.log.String(), "lost commits") {
		p.Error("there was a false alarm")
	}
}

// advice finds the statement in an error.
const advice = `run: (insert into .* written = now\(\))`

// together runs subtests at once, however few processors there are. They mostly wait.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noLetters(context.Context, []topology.Refusal) error { return context.Canceled }
