package web_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/components/web"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

type poster struct {
	t       *testing.T
	handler http.Handler
	token   string
}

func startIngest(t *testing.T, config topology.Config, in web.Ingest, bolt topology.BoltFunc) poster {
	b := topology.New("ingest")
	b.Config = config
	in.Name = "events"
	b.UseSpout("in", in)
	b.BoltFunc("out", bolt).Shuffle("in")
	return startPosting(t, b)
}

// startPosting runs a topology with the endpoint events.
func startPosting(t *testing.T, b *topology.Builder) poster {
	ctx, cancel := context.WithCancel(context.Background())
	run := local.Start(ctx, build(t, b), quiet)
	t.Cleanup(func() {
		cancel()
		_, _ = run.Stop() // it was cancelled
	})
	return poster{t, run.Ingest("the run's"), "the run's"}
}

func (p poster) post(body string) *httptest.ResponseRecorder {
	req, reply := httptest.NewRequest("POST", types.IngestPath+"events", strings.NewReader(body)), httptest.NewRecorder()
	req.Header.Set("Authorization", "Bearer "+p.token)
	p.handler.ServeHTTP(reply, req)
	return reply
}

func (p poster) want(status int, text, body string) http.Header {
	p.t.Helper()
	reply := p.post(body)
	if reply.Code != status || !strings.Contains(reply.Body.String(), text) {
		p.t.Fatalf("%.40q: want %d and %q, got %d and %s", body, status, text, reply.Code, reply.Body)
	}
	return reply.Header()
}

func TestPostedRecordsAreEmittedUnlessAnyIsMalformed(t *testing.T) {
	underEachGuarantee(t, func(t *testing.T, config topology.Config) {
		var mu sync.Mutex
		var seen []string
		p := startIngest(t, config, web.Ingest{Fields: []string{"n", "a.b"}}, func(in topology.Tuple, _ topology.Output) error {
			if in.Field("n").IsNil() {
				return topology.BadRecord(errors.New("it has no n"))
			}
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, fmt.Sprint(in.Values()))
			return nil
		})
		p.want(400, "line 2", "{\"n\":0}\n{\"n\":")
		p.want(400, "line 2", "{\"n\":0}\n{\"n\":1e999}")
		p.want(200, `{"records":0}`, "[]")
		p.want(200, `{"records":3}`, `{"n":9007199254740993} {} {"n":2,"a":{"b":"x"}}`)
		arrived := func() bool {
			mu.Lock()
			defer mu.Unlock()
			return slices.Equal(seen, []string{"[9007199254740993 <nil>]", "[2 x]"})
		}
		if config.Guarantee == topology.AtMostOnce {
			eventually(t, "the records", arrived)
		} else if !arrived() {
			t.Errorf("at the answer the bolt had seen %q", seen)
		}
	})
}

func TestAStalledTopologyGives503AndThen429(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	in := web.Ingest{Timeout: topology.Duration(100 * time.Millisecond), MaxWaiting: 1}
	p := startIngest(t, topology.Config{}, in, func(topology.Tuple, topology.Output) error { <-release; return nil })
	var late *httptest.ResponseRecorder
	eventually(t, "a record to enter", func() bool { late = p.post("{}"); return strings.Contains(late.Body.String(), "1 had entered") })
	full := p.want(429, "max_waiting", "{}")
	close(release)
	if late.Code != 503 || late.Header().Get("Retry-After") == "" || full.Get("Retry-After") == "" {
		t.Errorf("got %d with %v, and then %v", late.Code, late.Header(), full)
	}
	eventually(t, "room", func() bool { return p.post("{}").Code == 200 })
}

func TestWhoMayPost(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		in     web.Ingest
		status map[string]int
	}{
		{web.Ingest{}, map[string]int{"": 401, hush: 401, "the run's": 200}},
		{web.Ingest{Token: topology.Secret{Text: hush}}, map[string]int{"": 401, hush: 200, "the run's": 401}},
		{web.Ingest{Public: true}, map[string]int{"": 200, hush: 200}},
	} {
		p := startIngest(t, topology.Config{}, c.in, func(topology.Tuple, topology.Output) error { return nil })
		for p.token = range c.status {
			p.want(c.status[p.token], "", "{}")
		}
	}
}

func TestAnIngestThatCouldNotWorkDoesNotOpen(t *testing.T) {
	t.Setenv("GALE_TEST_EMPTY", "")
	slow := topology.Config{Guarantee: topology.ExactlyOnce, CheckpointInterval: topology.Duration(time.Minute)}
	for want, c := range map[string]struct {
		in     web.Ingest
		config topology.Config
	}{
		"it is empty":         {in: web.Ingest{Name: "a", Token: topology.Secret{Env: "GALE_TEST_EMPTY"}}},
		"message_timeout":     {in: web.Ingest{Name: "a", Timeout: topology.Duration(time.Hour)}},
		"checkpoint_interval": {web.Ingest{Name: "a"}, slow},
	} {
		if _, err := jobtest.UseSpout(c.in, jobtest.Config(c.config)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestFaultySettingsAreNamedWithoutTheirSecrets(t *testing.T) {
	url := topology.Secret{Env: "URL"}
	for path, component := range map[string]interface {
		Declare([]topology.Source) (topology.Declaration, error)
	}{
		"name":         web.Ingest{},
		"public":       web.Ingest{Name: "a", Public: true, Token: url},
		"fields":       web.Ingest{Name: "a", Format: web.JSON},
		"max_waiting":  web.Ingest{Name: "a", MaxWaiting: -1},
		"url":          web.Feed{URL: topology.Secret{Text: "ftp://" + hush}},
		"format":       web.Feed{URL: url, Format: "xml"},
		"idle_timeout": web.Feed{URL: url, IdleTimeout: -1},
		"method":       web.Webhook{URL: url, Method: "GET"},
		"batch":        web.Webhook{URL: url, Batch: 1e6},
		"headers":      web.Webhook{URL: url, Headers: map[string]topology.Secret{"Key: " + hush: {}}},
		"headers.Key":  web.Webhook{URL: url, Headers: map[string]topology.Secret{"Key": {Text: hush + "\r\nOther: 1"}}},
	} {
		_, err := component.Declare(nil)
		if fault, ok := errors.AsType[*topology.SpecError](err); !ok || fault.Path != "with."+path {
			t.Errorf("want a fault at %s, got %v", path, err)
		}
		wantNoSecret(t, fmt.Sprint(err))
	}
}
