package web

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/components/tlsconfig"
	"github.com/galestream/gale/topology"
)

const (
	defaultConcurrency, highestConcurrency = 8, 1024
	highestBatch                           = 10_000
	defaultRequestTimeout                  = 10 * time.Second
)

// Webhook is a bolt that sends tuples to a URL as JSON objects, and acks each once the server has answered 2xx.
// Under any guarantee, the server may get a record more than once.
type Webhook struct {
	URL         topology.Secret            `json:"url,omitzero" doc:"Required. Where to send the tuples."`
	Method      string                     `json:"method,omitempty" doc:"POST, PUT or PATCH. POST by default."`
	Headers     map[string]topology.Secret `json:"headers,omitempty" doc:"Headers to send, by name. Each value is a secret."`
	TLS         *tlsconfig.Settings        `json:"tls,omitempty" doc:"For an https URL. By default the system's authorities are trusted."`
	Batch       int                        `json:"batch,omitempty" doc:"Makes each body a JSON array of up to this many tuples, of those that are waiting. By default a body is one object."`
	Concurrency int                        `json:"concurrency,omitempty" doc:"How many requests each task may have under way. 8 by default."`
	Timeout     topology.Duration          `json:"timeout,omitempty" doc:"How long one request may take before it is made again. 10s by default."`
}

// About describes the type for its reference.
func (Webhook) About() string {
	return "Sends each tuple to a URL as a JSON object, alone or in batches, and tries again until the server takes it or refuses it. It emits nothing."
}

func (w Webhook) target() target { return target{w.URL, w.Headers, w.TLS} }

// Declare implements topology.BoltType.
func (w Webhook) Declare([]topology.Source) (d topology.Declaration, err error) {
	switch w.Method {
	case "", http.MethodPost, http.MethodPut, http.MethodPatch:
	default:
		return d, fault("method", "%.20q cannot carry records; use POST, PUT or PATCH", w.Method)
	}
	return d, cmp.Or(w.target().check(), checkCount("batch", w.Batch, highestBatch),
		checkCount("concurrency", w.Concurrency, highestConcurrency), checkDuration("timeout", w.Timeout))
}

// OpenBolt implements topology.BoltType.
func (w Webhook) OpenBolt(task topology.Task) (topology.Bolt, error) {
	concurrency := cmp.Or(w.Concurrency, defaultConcurrency)
	remote, err := w.target().open(concurrency)
	if err != nil {
		return nil, err
	}
	c := &courier{
		task: task, remote: remote, backlog: newBacklog(task.Context(), task.Gauge("records_waiting")),
		method: cmp.Or(w.Method, http.MethodPost), batch: w.Batch, timeout: durationOr(w.Timeout, defaultRequestTimeout),
	}
	for range concurrency {
		task.Go(c.run)
	}
	task.Go(c.keepAlive)
	return &webhookBolt{courier: c, replayed: task.Spec().Guarantee() != topology.AtMostOnce}, nil
}

// webhookBolt is one task of a Webhook. It holds each tuple until the server has it. A checkpoint stores those
// that are held, so it need not wait for the server.
type webhookBolt struct {
	*courier
	// replayed says that a tuple which fails will come again.
	replayed bool
}

func (b *webhookBolt) Execute(in topology.Tuple, _ topology.Output) error {
	body, err := jsonrow.AppendObject(nil, in)
	if err != nil {
		return topology.BadRecord(fmt.Errorf("the tuple cannot be written as JSON: %w", err))
	}
	// Tuples that waited out an outage in the inbox would time out, and in the end be blamed for that.
	if err := b.backlog.awaitRoom(b.replayed); err != nil {
		return topology.Transient(err)
	}
	b.backlog.add(&delivery{in.Hold(), body})
	return nil
}

// Behind implements topology.Queuer.
func (b *webhookBolt) Behind() bool { return b.backlog.queued() }

// Finish waits for untracked tuples, which have no spout to wait for them.
func (b *webhookBolt) Finish(topology.Output) error {
	return topology.Transient(b.backlog.awaitEmpty())
}

func (b *webhookBolt) Close() error {
	b.remote.transport.CloseIdleConnections()
	return nil
}
