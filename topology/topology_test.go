package topology_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func nothing(topology.Tuple, topology.Output) error { return nil }

func TestBuildNamesEachMistakeAndItsPlace(t *testing.T) {
	type B = topology.Builder
	bolt := func(b *B, id string) *topology.BoltNode { return b.BoltFunc(id, nothing).Fields("word") }
	for want, mistake := range map[string]func(*B){
		`config.state_memory: 256 B is out of range`:       func(b *B) { b.Config.StateMemory = 256 },
		`workers: 0 is out of range`:                       func(b *B) { b.Workers = 0 },
		`config.message_timeout: 1ms is out of range`:      func(b *B) { b.Config.MessageTimeout = topology.Duration(time.Millisecond) },
		`config.on_failure: unknown policy "shrug"`:        func(b *B) { b.Config.OnFailure = "shrug" },
		`bolt "a b".id: "a b" is not a valid name`:         func(b *B) { bolt(b, "a b").Shuffle("lines") },
		`"__acker" starts with __`:                         func(b *B) { bolt(b, "__acker").Shuffle("lines") },
		`duplicate id "lines"`:                             func(b *B) { bolt(b, "lines").Shuffle("lines") },
		`bolt "a".parallelism: 0 is out of range`:          func(b *B) { bolt(b, "a").Parallelism(0).Shuffle("lines") },
		`1025 is out of range; it must be from 1 to 1024`:  func(b *B) { bolt(b, "a").Parallelism(1025).Shuffle("lines") },
		`bolt "a".tasks: 2 is out of range`:                func(b *B) { bolt(b, "a").Parallelism(3).Tasks(2).Shuffle("lines") },
		`bolt "a" has no inputs`:                           func(b *B) { bolt(b, "a") },
		`unknown component "line"; there are lines, a`:     func(b *B) { bolt(b, "a").Shuffle("line") },
		`closes a cycle: a -> b -> a`:                      func(b *B) { bolt(b, "a").Shuffle("b"); bolt(b, "b").Shuffle("a") },
		`closes a cycle: a -> a`:                           func(b *B) { bolt(b, "a").Shuffle("a") },
		`a reads stream "x", which lines does not declare`: func(b *B) { bolt(b, "a").Read(topology.Input{From: "lines", Stream: "x"}) },
		`unknown field "why"; lines emits ["line"]`:        func(b *B) { bolt(b, "a").ByFields("lines", "why") },
		`needs at least one field`:                         func(b *B) { bolt(b, "a").ByFields("lines") },
		`a reads stream "default" of lines twice`:          func(b *B) { bolt(b, "a").Shuffle("lines").All("lines") },
		`unknown grouping "random"`:                        func(b *B) { bolt(b, "a").Read(topology.Input{From: "lines", Grouping: "random"}) },
		`needs a Chooser`:                                  func(b *B) { bolt(b, "a").Custom("lines", "", nil) },
		`a declares stream "default" twice`:                func(b *B) { bolt(b, "a").Fields("again").Shuffle("lines") },
		`a declares field "x" twice`:                       func(b *B) { bolt(b, "a").Stream("s", "x", "x").Shuffle("lines") },
		`b reads from a, which declares no output fields`:  func(b *B) { b.BoltFunc("a", nothing).Shuffle("lines"); bolt(b, "b").Shuffle("a") },
		`has both direct and other subscribers`: func(b *B) {
			bolt(b, "a").Shuffle("lines")
			bolt(b, "b").Read(topology.Input{From: "lines", Grouping: topology.Direct})
		},
		`more than 4096 tasks`: func(b *B) {
			for i := range 4 {
				bolt(b, fmt.Sprint(i)).Tasks(1024).Shuffle("lines")
			}
		},
	} {
		b := topology.New("test")
		b.Spout("lines", nil).Fields("line").Stream("rejects", "why")
		mistake(b)
		if _, err := b.Build(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if _, err := topology.New("empty").Build(); err == nil || !strings.Contains(err.Error(), "at least one spout") {
		t.Errorf("got %v", err)
	}
}

func TestExecutorsShareTasksEvenly(t *testing.T) {
	b := topology.New("test")
	b.Workers = 2
	b.BoltFunc("count", nothing).Parallelism(2).Tasks(5).Shuffle("lines")
	b.Spout("lines", nil).Fields("line")
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(built.Spec.Executors(), built.Spec.TaskIDs("count"))
	if got != "[{0 lines 1 1} {1 count 2 3} {2 count 5 2} {3 __acker 7 1} {4 __acker 8 1}] [2 3 4 5 6]" {
		t.Fatal(got)
	}
}

func TestWhatABoltKeepsStaysValid(t *testing.T) {
	type reading struct {
		Meter string `json:"meter"`
		Raw   []byte
		At    time.Time
	}
	var kept []any
	var target reading
	d, err := jobtest.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
		err := in.Decode("reading", &target)
		kept = append(kept, in.String("name"), in.Clone(), target.Raw, in.Field("reading").Any().(map[string]any)["meter"])
		return err
	}, jobtest.From("spout", "name", "reading"))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	last := reading{"m2", []byte{2}, time.Unix(5, 6).UTC()}
	d.Feed("one", reading{Meter: "m1", Raw: []byte{1}})
	if err := d.Feed("two", &last).Err(); err != nil || !reflect.DeepEqual(target, last) {
		t.Fatalf("got %+v, %v", target, err)
	}
	if kept[0] != "one" || kept[1].(topology.Tuple).String("name") != "one" || kept[2].([]byte)[0] != 1 || kept[3] != "m1" {
		t.Fatalf("got %v", kept[:4])
	}
}

func TestAValueCanBePrintedAndNested(t *testing.T) {
	d, err := jobtest.BoltFunc(func(in topology.Tuple, out topology.Output) error {
		var small float32
		err := in.Decode("n", &small)
		out.Emit(map[string]any{"n": in.Field("n")}, fmt.Sprintf("%.2f %v", in.Field("n"), small))
		return err
	}, jobtest.From("spout", "n"), jobtest.Fields("x", "y"))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	d.Feed(float32(0.5))
	if got := jobtest.Values(d.Take()); !reflect.DeepEqual(got, [][]any{{map[string]any{"n": 0.5}, "0.50 0.5"}}) {
		t.Fatalf("got %v", got)
	}
}

func TestTextOfAnyLengthIsEmittedWithoutWhatFollowsIt(t *testing.T) {
	const text = "abcdefghijklmnopqrstuvwxyz0123456789"
	d, err := jobtest.BoltFunc(func(in topology.Tuple, out topology.Output) error {
		all, n := []byte(text), in.Int("n")
		out.Row().Text(all[:n]).Text(all[n:]).Value(in.At(0)).Emit()
		return nil
	}, jobtest.From("spout", "n"), jobtest.Fields("head", "tail", "n"))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	for n := range int64(len(text) + 1) {
		d.Feed(n)
		if got := jobtest.Values(d.Take()); !reflect.DeepEqual(got, [][]any{{text[:n], text[n:], n}}) {
			t.Fatalf("got %v", got)
		}
	}
}

func TestRowsMayBeBuiltSideBySide(t *testing.T) {
	d, err := jobtest.BoltFunc(func(in topology.Tuple, out topology.Output) error {
		a, b := out.Row().Text([]byte("a")), out.Row().Bool(true)
		a.Uint(1 << 63).Emit()
		b.Key(string(in.At(0).AppendKey(nil))).Emit()
		return nil
	}, jobtest.From("spout", "n"), jobtest.Fields("x", "y"))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	d.Feed(2.0)
	if got := jobtest.Values(d.Take()); !reflect.DeepEqual(got, [][]any{{"a", uint64(1 << 63)}, {true, int64(2)}}) {
		t.Fatalf("got %v", got)
	}
}
