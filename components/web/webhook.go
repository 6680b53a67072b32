package web

import (
	"cmp"
	"net/http"
	"time"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/components/tlsconfig"
	"github.com/galestream/gale/topology"
)

const (
	defaultConcurrency, highestConcurrency = 8, 1024
	highestBatch                           = 10_000
	defaultRequestTimeout                  = 10 * time.Second
	// maxHeld and maxHeldBytes bound the tuples that one task holds, and maxBatchBytes those in one request.
	maxHeld, maxHeldBytes = 16_384, 16 << 20
	maxBatchBytes         = 1 << 20
)

// Webhook is a bolt that sends tuples to a URL as JSON objects, and acks each once the server has answered 2xx or 303.
// Under any guarantee, the server may get a record more than once.
type Webhook struct {
	URL            topology.Secret            `json:"url,omitzero" place:"url" doc:"Required. Where to send the tuples."`
	Method         string                     `json:"method,omitempty" doc:"POST, PUT or PATCH. POST by default."`
	Headers        map[string]topology.Secret `json:"headers,omitempty" place:"header" doc:"Headers to send, by name. Each value is a secret."`
	TLS            *tlsconfig.Settings        `json:"tls,omitempty" doc:"For an https URL. By default the system's certificate authorities are trusted."`
	Batch          int                        `json:"batch,omitempty" doc:"Makes each body a JSON array of up to this many tuples. No tuple waits for a batch to fill. By default a body is one object."`
	Concurrency    int                        `json:"concurrency,omitempty" doc:"How many requests each task may have in progress. 8 by default."`
	Timeout        topology.Duration          `json:"timeout,omitempty" doc:"How long one request may take before it is retried. 10s by default."`
	IdempotencyKey string                     `json:"idempotency_key,omitempty" doc:"A field that identifies the record. The Idempotency-Key header is made from it, and so is the same after a replay too. By default the header is the same only while one task retries."`
}

// About describes it for `gale components`.
func (Webhook) About() string {
	return "Sends each tuple to a URL as a JSON object, alone or in batches, and tries again until the server takes it or refuses it. It emits nothing."
}

func (w Webhook) target() target { return target{w.URL, w.Headers, w.TLS} }

// Declare implements topology.BoltType.
func (w Webhook) Declare(inputs []topology.Source) (d topology.Declaration, err error) {
	switch w.Method {
	case "", http.MethodPost, http.MethodPut, http.MethodPatch:
	default:
		return d, setting.Errorf("method", "%.20q cannot carry records; use POST, PUT or PATCH", w.Method)
	}
	if w.IdempotencyKey != "" && w.Batch > 1 {
		return d, setting.Errorf("idempotency_key", "a replay puts other records together, so no key can name a batch; leave out batch, or have the server look at each record's field")
	}
	return d, cmp.Or(w.target().check(), setting.CheckOptionalField(inputs, "idempotency_key", w.IdempotencyKey), setting.CheckCount("batch", w.Batch, highestBatch),
		setting.CheckCount("concurrency", w.Concurrency, highestConcurrency), setting.CheckDuration("timeout", w.Timeout))
}

// OpenBolt implements topology.BoltType.
func (w Webhook) OpenBolt(task topology.Task) (topology.Bolt, error) {
	concurrency := cmp.Or(w.Concurrency, defaultConcurrency)
	client, err := w.target().open(concurrency)
	if err != nil {
		return nil, err
	}
	s := &sender{
		task: task, client: client, method: cmp.Or(w.Method, http.MethodPost), arrays: w.Batch > 0,
		timeout: durationOr(w.Timeout, defaultRequestTimeout), inOrder: concurrency == 1, keys: newRequestKeys(task, w.IdempotencyKey),
		policy: &sink.Policy{Now: task.Now, Tries: task.Spec().Config.MaxAttempts},
	}
	return webhookBolt{sink.NewAcking(task, s, sink.Options{
		Batch:    sink.Limit{Tuples: max(w.Batch, 1), Bytes: maxBatchBytes},
		Held:     sink.Limit{Tuples: maxHeld, Bytes: maxHeldBytes},
		Writers:  concurrency,
		Overtake: true,
		Gauge:    task.Gauge("records_waiting"),
	})}, nil
}

// webhookBolt is one task of a Webhook. A checkpoint stores the tuples that it holds, and so need not wait for the server.
type webhookBolt struct{ *sink.Acking[outgoing] }

// Behind implements topology.Queuer. While no batch is queued, more tuples could be sent at once.
func (b webhookBolt) Behind() bool { return b.Queued() }
