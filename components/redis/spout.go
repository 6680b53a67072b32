package redis

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/galestream/gale/components/internal/schema"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/tlsconfig"
	"github.com/galestream/gale/topology"
)

const (
	defaultReclaimAfter = topology.Duration(30 * time.Second)
	minReclaimAfter     = topology.Duration(time.Second)
)

// Spout reads a stream as a consumer group, with a consumer for each task. It delivers each entry at least once,
// in a topology that takes checkpoints too.
type Spout struct {
	URL          topology.Secret     `json:"url" place:"url" doc:"Required. The server, of version 7 or later, as redis://user@host:6379/0, rediss://host for TLS, or unix:///path"`
	Password     topology.Secret     `json:"password,omitzero" doc:"The password, in place of one in the URL"`
	TLS          *tlsconfig.Settings `json:"tls,omitempty" doc:"Requires TLS, with these files. By default the URL's scheme decides"`
	Stream       string              `json:"stream" place:"key" doc:"Required. The stream's key. It is created if it is missing"`
	Group        string              `json:"group,omitempty" place:"name" doc:"The consumer group, which is created if it is missing. By default, the topology's name, a dot and the spout's id"`
	Start        string              `json:"start,omitempty" doc:"Where a new group starts: earliest, the default, or latest"`
	Fields       []string            `json:"fields" doc:"Required. The fields to emit. One that an entry lacks is nil"`
	Types        map[string]string   `json:"types,omitempty" doc:"The types of fields, by name: text, int, decimal, float, bool or time. By default a field is text, or as its JSON has it"`
	Format       string              `json:"format,omitempty" doc:"With text, the default, the fields are the entry's own. With json they are those of a JSON object in the entry"`
	JSONField    string              `json:"json_field,omitempty" doc:"The entry's field that has the JSON object: data by default"`
	IDField      string              `json:"id_field,omitempty" doc:"The name of one more field to emit, last, with the entry's id. By default there is none"`
	ReclaimAfter topology.Duration   `json:"reclaim_after,omitempty" doc:"How long another consumer's pending entry must have been idle before a task claims it: 30s by default, and at least 1s"`
}

// About describes it for `gale components`.
func (Spout) About() string {
	return "Emits the named fields of each entry of a Redis stream, at least once. It reads as a consumer group, and takes over the pending entries of consumers that are gone."
}

func (s Spout) server() server { return server{s.URL, s.Password, s.TLS} }

// Declare implements topology.SpoutType.
func (s Spout) Declare([]topology.Source) (topology.Declaration, error) {
	fields := slices.Clone(s.Fields)
	if s.IDField != "" {
		fields = append(fields, s.IDField)
	}
	return schema.Declare(fields, s.Types, ""), cmp.Or(s.server().check(), s.check())
}

func (s Spout) check() error {
	switch {
	case s.Stream == "":
		return setting.Errorf("stream", "a redis spout needs the key of the stream to read")
	case !slices.Contains([]string{"", "earliest", "latest"}, s.Start):
		return setting.Errorf("start", "%.100q is neither earliest nor latest", s.Start)
	case !slices.Contains([]string{"", "text", "json"}, s.Format):
		return setting.Errorf("format", "%.100q is neither text nor json", s.Format)
	case s.JSONField != "" && s.Format != "json":
		return setting.Errorf("json_field", "it goes with the format json")
	case len(s.Fields) == 0:
		return setting.Errorf("fields", "name the fields to emit")
	case s.IDField != "" && slices.Contains(s.Fields, s.IDField):
		return setting.Errorf("id_field", "%.100q is in fields too", s.IDField)
	case s.ReclaimAfter != 0 && s.ReclaimAfter < minReclaimAfter:
		return setting.Errorf("reclaim_after", "it must be at least %v", time.Duration(minReclaimAfter))
	}
	_, err := newEntryDecoder(nil, s)
	return err
}

// OpenSpout implements topology.SpoutType.
func (s Spout) OpenSpout(task topology.Task) (topology.Spout, error) {
	decoder, err := newEntryDecoder(task, s)
	if err != nil {
		return nil, topology.Fatal(err)
	}
	conn, err := s.server().open(task, true)
	if err != nil {
		return nil, err
	}
	s.Group, s.ReclaimAfter = cmp.Or(s.Group, spoutName(task)), cmp.Or(s.ReclaimAfter, defaultReclaimAfter)
	ctx, stop := context.WithCancel(task.Context())
	r := &reader{consumer: newConsumer(task, s, conn), decoder: decoder, stop: stop, stopped: make(chan struct{})}
	task.Reading(r.name)
	task.Go(func() error {
		defer close(r.stopped)
		r.run(ctx)
		return nil
	})
	return r, nil
}

func spoutName(task topology.Task) string { return task.Spec().Name + "." + task.Component() }

// consumerPrefix and a task's index are the name of its consumer.
func consumerPrefix(task topology.Task) string { return spoutName(task) + "." }

// reader is the side of a task that Gale calls.
type reader struct {
	*consumer
	decoder *entryDecoder
	stop    func()
	stopped chan struct{}
	unsent  []goredis.XMessage
	idle    bool
}

// emitsInACall keeps Next short, so that barriers and acks do not wait long.
const emitsInACall = 32

func (r *reader) Next(out topology.Output) error {
	if len(r.unsent) == 0 {
		select {
		case r.unsent = <-r.batches:
		default:
			return nil
		}
		switch wasIdle := r.idle; {
		case len(r.unsent) == 0:
			r.idle = true
			r.task.Idle(r.name)
			r.task.Wake()
		case wasIdle:
			r.idle = false
			r.task.Reading(r.name)
		}
	}
	n := min(len(r.unsent), emitsInACall)
	for _, entry := range r.unsent[:n] {
		r.emit(out.WithID(entry.ID), entry)
	}
	r.unsent = r.unsent[n:]
	return nil
}

func (r *reader) emit(out topology.Output, entry goredis.XMessage) {
	err := r.decoder.parse(entry.Values)
	if err == nil {
		row := r.decoder.addTo(out.Row())
		if r.IDField != "" {
			row.String(entry.ID)
		}
		err = row.TryEmit()
	}
	if err != nil {
		out.Reject(r.decoder.raw(entry.Values), fmt.Errorf("entry %s of the stream %s: %w", entry.ID, r.Stream, err))
	}
}

func (r *reader) Ack(id any) { r.held.finish(id.(string)) }

// Close sends the last acks, so that a clean stop repeats nothing.
func (r *reader) Close() error {
	r.conn.closeAfter(func() {
		r.stop()
		<-r.stopped
		if err := r.conn.call(r.ackLast); err != nil {
			r.task.Log().Warn("some entries stay pending, and will be read again", "error", err)
		}
		if r.joined && r.readSinceAudit {
			// Redis 7.0 would forget the last reads in a restart, and they could then pass for a loss.
			_ = r.conn.call(func(ctx context.Context) error { return r.auditAlone(ctx, time.Now()) }) // nothing else depends on it
		}
	})
	return nil
}
