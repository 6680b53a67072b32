package web

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"github.com/galestream/gale/components/internal/schema"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/components/tlsconfig"
	"github.com/galestream/gale/topology"
)

const (
	feedSplit          = "feed"
	defaultIdleTimeout = 2 * time.Minute
	// oversizedSample is how much of an oversized event its dead letter has.
	oversizedSample = 4 << 10
)

// Mode says what a Feed takes its URL's replies for. By default it tells from each reply.
type Mode string

// The modes.
const (
	// Stream emits every record of every reply.
	Stream Mode = "stream"
	// Document emits the records that the last reply did not have.
	Document Mode = "document"
)

// Feed is a spout that follows a stream of server-sent events or JSON Lines, and connects again whenever that
// ends or breaks. It polls a document for new records. Its position is the last event's id, and what it has emitted of a
// document. Only its first task reads.
type Feed struct {
	URL          topology.Secret            `json:"url,omitzero" place:"url" doc:"Required. The feed's address. A reply of the type text/event-stream is read as server-sent events, and any other as lines."`
	Headers      map[string]topology.Secret `json:"headers,omitempty" place:"header" doc:"Headers to send, by name. Each value is a secret."`
	TLS          *tlsconfig.Settings        `json:"tls,omitempty" doc:"For an https URL. By default the system's certificate authorities are trusted."`
	Format       Format                     `json:"format,omitempty" doc:"json emits the fields of each event's data, and text emits data, event and id. By default json if fields is set, and otherwise text."`
	Fields       []string                   `json:"fields,omitempty" doc:"The keys to emit from each record. One that is missing is null."`
	Types        map[string]string          `json:"types,omitempty" doc:"The types of fields, by name: text, int, decimal, float, bool or time. By default a field is as its JSON has it."`
	Events       []string                   `json:"events,omitempty" doc:"The types of event to emit. An event with no type has the type message. All by default."`
	IdleTimeout  topology.Duration          `json:"idle_timeout,omitempty" doc:"How long the server may send nothing, not even a comment or a blank line, before the spout connects again. 2m by default."`
	Mode         Mode                       `json:"mode,omitempty" doc:"stream emits every record of every reply, and document only those that the last reply did not have. By default the spout tells from the reply."`
	PollInterval topology.Duration          `json:"poll_interval,omitempty" doc:"The wait before a document is fetched again. By default 1s, doubling up to 5s while it has nothing new."`
}

// About describes it for `gale components`.
func (Feed) About() string {
	return "Follows a URL that streams server-sent events or JSON Lines, and emits each record. It reconnects, and resumes from the last event's id. Of a document it emits only the new records."
}

func (f Feed) target() target { return target{f.URL, f.Headers, f.TLS} }

// Declare implements topology.SpoutType.
func (f Feed) Declare([]topology.Source) (topology.Declaration, error) {
	d := topology.Fields("data", "event", "id")
	if len(f.Fields) > 0 {
		d = schema.Declare(f.Fields, f.Types, "")
	}
	_, err := f.Format.decoder(nil, f.Fields, f.Types)
	if slices.Contains(f.Events, "") {
		err = setting.Errorf("events", "a type is empty; events that have none are of the type %s", unnamedType)
	}
	if f.Mode != "" && f.Mode != Stream && f.Mode != Document {
		err = setting.Errorf("mode", "%.80q is neither %s nor %s", f.Mode, Stream, Document)
	}
	return d, cmp.Or(f.target().check(), err, setting.CheckDuration("idle_timeout", f.IdleTimeout), setting.CheckDuration("poll_interval", f.PollInterval))
}

// OpenSpout implements topology.SpoutType.
func (f Feed) OpenSpout(task topology.Task) (topology.Spout, error) {
	if task.Index() > 0 {
		return &feedSpout{}, nil
	}
	decoder, err := f.Format.decoder(task, f.Fields, f.Types)
	if err != nil {
		return nil, topology.Fatal(err)
	}
	memory, err := restoreMemory(task.Position)
	if err != nil {
		return nil, topology.Fatal(err)
	}
	client, err := f.target().open(1)
	if err != nil {
		return nil, err
	}
	s := &feedSpout{decoder: decoder, kinds: f.Events}
	s.id, s.hasID = task.Position(feedSplit)
	s.feedClient = &feedClient{
		task: task, client: client, idleTimeout: durationOr(f.IdleTimeout, defaultIdleTimeout), reader: eventReader{id: s.id},
		mode: f.Mode, pollInterval: time.Duration(f.PollInterval), document: document{memory: memory},
		events: make(chan event, maxBufferedEvents), room: semaphore.NewWeighted(maxBuffered),
	}
	task.Go(s.feedClient.run)
	return s, nil
}

// feedSpout is one task of a Feed.
type feedSpout struct {
	// feedClient is nil in all tasks but the first.
	feedClient *feedClient
	decoder    *jsonrow.Decoder
	kinds      []string
	id         string
	hasID      bool
	// memory goes with the last record of a document, or is nil if none has been read.
	memory *documentMemory
}

func (s *feedSpout) Next(out topology.Output) error {
	if s.feedClient == nil {
		return topology.ErrEnd
	}
	for range maxBufferedEvents {
		select {
		case e, more := <-s.feedClient.events:
			if !more {
				return topology.ErrEnd
			}
			s.feedClient.room.Release(int64(len(e.data)))
			s.id, s.hasID = e.id, s.hasID || e.id != ""
			s.memory = cmp.Or(e.memory, s.memory)
			if len(e.data) > 0 && (len(s.kinds) == 0 || slices.Contains(s.kinds, e.kind)) {
				s.emit(out, e)
				return nil
			}
		default:
			// As an error, an outage shows in the status, and does not pass for idleness in event time.
			if outage := s.feedClient.outage.Load(); outage != nil {
				return topology.Transient(fmt.Errorf("cannot read the feed: %w", *outage))
			}
			return nil
		}
	}
	s.feedClient.task.Wake()
	return nil
}

func (s *feedSpout) emit(out topology.Output, e event) {
	var err error
	switch {
	case e.oversized:
		e.data, err = e.data[:min(len(e.data), oversizedSample)], fmt.Errorf("it is over the limit of %d bytes, and only its start is kept", MaxRecord)
	case s.decoder != nil:
		err = emitJSON(s.decoder, e.data, out)
	case !utf8.Valid(e.data):
		err = errors.New("it is not UTF-8 text")
	default:
		out.Row().Text(e.data).String(e.kind).String(e.id).Emit()
	}
	if err == nil {
		return
	}
	where := "a record of the feed"
	if e.kind != unnamedType {
		where = fmt.Sprintf("an event of the type %.80q", e.kind)
	}
	if e.id != "" {
		where += fmt.Sprintf(" at id %.80q", e.id)
	}
	out.Reject(e.data, fmt.Errorf("%s: %w", where, err))
}

// Live implements topology.LiveSource. A server drops a slow reader, and a polled document moves on.
func (*feedSpout) Live() bool { return true }

// Positions implements topology.Resumer. A stream that gives no ids has nothing to go back to.
func (s *feedSpout) Positions() map[string]string {
	positions := map[string]string{}
	if s.memory != nil {
		positions = s.memory.positions()
	}
	if s.hasID {
		positions[feedSplit] = s.id
	}
	return positions
}
