package logs

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/internal/workerdir"
	"pgregory.net/rapid"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func stamped(millis int, component, message string, attrs ...any) string {
	var text bytes.Buffer
	var h slog.Handler = slog.NewTextHandler(&text, nil)
	if component != "" {
		h = h.WithAttrs([]slog.Attr{slog.String("component", component), slog.Int("task", 7)})
	}
	record := slog.NewRecord(epoch.Add(time.Duration(millis)*time.Millisecond), slog.LevelWarn, message, 0)
	record.Add(attrs...)
	_ = h.Handle(context.Background(), record) // a buffer takes anything
	return text.String()
}

func FuzzParse(f *testing.F) {
	f.Add("a \"b\" component=c\n\x1b\xff", "split")
	f.Add(`time=2030-01-01T00:00:00.000Z level=INFO msg="cut`, "a b")
	f.Fuzz(func(t *testing.T, message, component string) {
		parse(message)
		if embeddedLine([]byte(message)) > len(message) {
			t.Error("a line is cut past its end")
		}
		got := parse(strings.TrimSuffix(stamped(5, component, message, "k", "v w"), "\n"))
		if got.Message != message || got.Component != component || got.Details != `k="v w"` || got.Level != slog.LevelWarn || got.Time.Sub(epoch) != 5*time.Millisecond {
			t.Errorf("got %+v", got)
		}
	})
}

// node is a folder of workers' folders.
type node struct {
	t   interface{ Fatal(...any) }
	dir string
}

func (n node) folder(worker int) string { return filepath.Join(n.dir, fmt.Sprint("job.", worker)) }

func (n node) write(worker int, text string) {
	_ = os.Mkdir(n.folder(worker), 0o700) // it may be there
	f, err := workerdir.OpenLog(n.folder(worker))
	if err != nil {
		n.t.Fatal(err)
	}
	defer f.Close()
	if _, err := f.WriteString(text); err != nil {
		n.t.Fatal(err)
	}
}

func (n node) read(component string, limit int, after *Cursor, now time.Time) Page {
	q := nodeQuery{Query: Query{"job", component, limit}, Latest: after == nil}
	if after != nil {
		q.After = after.Workers
	}
	var sources []source
	for _, e := range q.answer(context.Background(), n.dir, now) {
		sources = append(sources, source{"a", e})
	}
	page := Page{Cursor: Cursor{Workers: map[int]Position{}}}
	page.fill(sources, limit, q.Latest)
	return page
}

func messages(entries []Entry) (all []string) {
	for _, e := range entries {
		all = append(all, e.Message)
	}
	return all
}

func TestAFollowerGetsEachLineOnceAndInOrderThroughRotations(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		if err != nil {
			t.Fatal(err)
		}
		n, component := node{t, dir}, rapid.SampledFrom([]string{"", "a"}).Draw(t, "component")
		var want, got []string
		var cursor Cursor
		rotations := map[int]int{}
		follow := func() (more bool) {
			page := n.read(component, rapid.IntRange(1, 4).Draw(t, "limit"), &cursor, time.Now())
			got, cursor = append(got, messages(page.Entries)...), page.Cursor
			return page.More
		}
		for i := range 30 {
			switch worker, action := rapid.IntRange(1, 2).Draw(t, "worker"), rapid.IntRange(0, 5).Draw(t, "action"); {
			case action == 0:
				follow()
			case action == 1 && rotations[worker] < workerdir.OldLogs:
				rotations[worker]++
				if workerdir.RotateLog(n.folder(worker)) != nil {
					t.Fatal("cannot rotate")
				}
			default:
				from := rapid.SampledFrom([]string{"", "a", "ab"}).Draw(t, "from")
				n.write(worker, stamped(i, from, fmt.Sprint(i), "pad", strings.Repeat("x", rapid.SampledFrom([]int{0, 30_000}).Draw(t, "pad"))))
				if component == "" || from == component {
					want = append(want, fmt.Sprint(i))
				}
			}
		}
		for follow() {
			continue
		}
		limit := rapid.IntRange(0, 30).Draw(t, "latest")
		if latest := messages(n.read(component, limit, nil, time.Now()).Entries); !slices.Equal(got, want) || !slices.Equal(latest, want[max(0, len(want)-limit):]) {
			t.Fatalf("followed %v, and the latest %d are %v, of %v", got, limit, latest, want)
		}
	})
}

func TestWhatAProgramPrintsIsDatedByWhatFollows(t *testing.T) {
	n := node{t, t.TempDir()}
	n.write(1, stamped(1, "", "first")+"hello\n")
	if err := os.Chtimes(workerdir.Log(n.folder(1)), epoch, epoch.Add(3*time.Millisecond)); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if err := workerdir.DateLog(n.folder(1)); err != nil {
			t.Fatal(err)
		}
	}
	n.write(1, "50%"+stamped(5, "a", "failed", "stack", "f()\ng()")+strings.Repeat("x", 3*block)+"\npanic: oh\nmain()\n"+stamped(9, "", "ended")+"unfinished")
	n.write(2, stamped(2, "", "second")+stamped(4, "", "fourth"))
	want := "1 WARN first|2 WARN second|3 INFO hello|4 WARN fourth|5 INFO 50%|5 WARN failed\nf()\ng()|9 INFO xxxxxxxxxxxxxxx|9 ERROR panic: oh|9 ERROR main()|9 WARN ended|"
	for _, after := range []*Cursor{nil, {}} {
		page, got := n.read("", 100, after, epoch.AddDate(-100, 0, 0)), ""
		for _, e := range page.Entries {
			got += fmt.Sprintf("%d %v %.15s|", e.Time.Sub(epoch).Milliseconds(), e.Level, e.Message)
			if len(e.Message) > maxLine+3 {
				t.Errorf("a message has %d bytes", len(e.Message))
			}
		}
		if got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
		if rest := messages(n.read("", 100, &page.Cursor, time.Now().Add(time.Hour)).Entries); !slices.Equal(rest, []string{"unfinished"}) {
			t.Errorf("later came %q", rest)
		}
	}
}
