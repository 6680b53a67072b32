package task_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// list emits each of its values once, between two other fields.
type list struct{ values []any }

func (l *list) Next(out topology.Output) error {
	if len(l.values) == 0 {
		return topology.ErrEnd
	}
	out.Emit("before", l.values[0], "after")
	l.values = l.values[1:]
	return nil
}

func (*list) Positions() map[string]string { return nil }

func run(t *testing.T, b *topology.Builder) local.Result {
	t.Helper()
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	result, err := local.Run(ctx, built, local.Options{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestEventTimeSettingsAreCheckedAtSubmit(t *testing.T) {
	for want, settings := range map[string]topology.EventTime{
		`event_time.unit: "sec"`: {Field: "ts", Unit: "sec"}, `event_time.zone: "Oslo"`: {Field: "ts", Zone: "Oslo"}, `write "2006-01-02"`: {Field: "ts", Format: "yyyy-MM-dd"},
	} {
		b := topology.New("times")
		b.Spout("spout", func(topology.Task) (topology.Spout, error) { return new(list), nil }).Fields("ts").EventTime(settings)
		if _, err := b.Build(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestEventTimeIsReadWhereItIsSet(t *testing.T) {
	relays := map[string]topology.BoltFunc{
		"spout": nil,
		"bolt":  func(in topology.Tuple, out topology.Output) error { out.Row().Tuple(in).Emit(); return nil },
		"holding bolt": func(in topology.Tuple, _ topology.Output) error {
			held := in.Hold()
			go func() {
				held.Output().Row().Tuple(held.Tuple).Emit()
				held.Ack()
			}()
			return nil
		},
	}
	for _, c := range []struct {
		settings topology.EventTime
		input    []any
		// want has the times that go on, and letters a part of each dead letter's error.
		want, letters []string
	}{
		{topology.EventTime{}, []any{1740819600000, "2025-03-01 09:00", "soon", nil, 1740819600}, []string{`"2025-03-01 09:00"`, `"soon"`, "1740819600000", "nil"}, []string{"unit: s"}},
		{topology.EventTime{Unit: "s"}, []any{1740819600, "1740819600.5", nil, 1740819600000}, []string{"2025-03-01T09:00:00.5Z", "2025-03-01T09:00:00Z", "nil"}, []string{"unit"}},
		{topology.EventTime{Format: "02.01.2006 15:04", Zone: "Europe/Oslo"}, []any{"01.03.2025 09:00", "soon"}, []string{"2025-03-01T09:00:00+01:00"}, []string{`"soon" does not fit the format`}},
	} {
		for where, relay := range relays {
			for _, guarantee := range []topology.Guarantee{topology.AtLeastOnce, topology.ExactlyOnce} {
				t.Run(fmt.Sprint(c.settings.Unit, c.settings.Zone, "/", where, "/", guarantee), func(t *testing.T) {
					t.Parallel()
					b := topology.New("times")
					b.Config = topology.Config{Guarantee: guarantee, MaxAttempts: 5, CheckpointInterval: topology.Duration(10 * time.Millisecond)}
					settings, last := c.settings, "spout"
					settings.Field = "ts"
					spout := b.Spout("spout", func(topology.Task) (topology.Spout, error) { return &list{c.input}, nil }).Fields("a", "ts", "z")
					if relay == nil {
						spout.EventTime(settings)
					} else {
						last = "relay"
						b.BoltFunc(last, relay).Shuffle("spout").Fields("a", "ts", "z").EventTime(settings)
					}
					var got sync.Map
					b.BoltFunc("sink", func(in topology.Tuple, _ topology.Output) error {
						got.Store(in.Field("ts").Scalar().String(), in.String("a")+" "+in.String("z"))
						return nil
					}).Shuffle(last)
					result := run(t, b)
					if executed := result.Counts["relay"].Executed; relay != nil && int(executed) != len(c.input) {
						t.Errorf("%d tuples were executed, so some were retried", executed)
					}

					var times []string
					for ts, others := range got.Range {
						times = append(times, ts.(string))
						if others != "before after" {
							t.Errorf("the other fields are %q", others)
						}
					}
					slices.Sort(times)
					if !slices.Equal(times, c.want) {
						t.Errorf("got %q, want %q", times, c.want)
					}
					if !slices.EqualFunc(result.DeadLetters, c.letters, func(l local.DeadLetter, part string) bool { return strings.Contains(l.Error, part) }) {
						t.Errorf("the dead letters are %+v, want %q", result.DeadLetters, c.letters)
					}
				})
			}
		}
	}
}
