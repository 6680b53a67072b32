package redis

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func init() { maxKept = 10 }

func TestIDsAreOrderedAsNumbers(t *testing.T) {
	want := []string{"0-0", "9-2", "9-10", "10-0", "11-0"}
	got := slices.Clone(want)
	slices.Reverse(got)
	slices.SortFunc(got, compareIDs)
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestDeclareNamesTheSettingAtFault(t *testing.T) {
	url, fields := topology.Secret{Env: "URL"}, []string{"k"}
	for _, c := range []struct {
		want string
		topology.Declarer
	}{
		{"with.url:", Spout{}},
		{"with.stream:", Spout{URL: url}},
		{"with.fields:", Spout{URL: url, Stream: "s"}},
		{"with.start:", Spout{URL: url, Stream: "s", Start: "$"}},
		{"with.format:", Spout{URL: url, Stream: "s", Format: "csv"}},
		{"with.json_field:", Spout{URL: url, Stream: "s", JSONField: "j"}},
		{"with.id_field:", Spout{URL: url, Stream: "s", Fields: fields, IDField: "k"}},
		{"with.reclaim_after:", Spout{URL: url, Stream: "s", Fields: fields, ReclaimAfter: 1}},
		{"with.hash:", Bolt{URL: url, Hash: "h", Stream: "s"}},
		{"with.hash:", Bolt{URL: url, Hash: "{k"}},
		{"with.stream:", Bolt{URL: url, Stream: "{missing}"}},
		{"with.fields:", Bolt{URL: url, Stream: "s", Fields: []string{"missing"}}},
		{"with.ttl:", Bolt{URL: url, Stream: "s", TTL: topology.Duration(time.Hour)}},
		{"with.max_len:", Bolt{URL: url, Hash: "h", MaxLen: 1}},
		{"inputs[0].grouping:", Bolt{URL: url, Hash: "{k}"}},
		{"<nil>", Bolt{URL: url, Stream: "{k}"}},
	} {
		if _, err := c.Declare([]topology.Source{{Available: fields}}); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("want %s, got %v", c.want, err)
		}
	}
}

func TestAURLMustNameItsHostAndIsNeverQuoted(t *testing.T) {
	for address, good := range map[string]bool{
		"redis://u:hunter2@127.0.0.1/3": true, "rediss://[::1]:1": true, "unix:///socket": true,
		"": false, "redis://": false, "redis://:hunter2@:6379": false, "redis://u:1#hunter2@127.0.0.1": false,
		"redis://u:1/hunter2@127.0.0.1": false, "redis://u:1?hunter2@127.0.0.1": false, "redis://:hunter2%@127.0.0.1": false, "http://127.0.0.1": false,
	} {
		if _, err := (server{url: topology.Secret{Text: address}}).options(); (err == nil) != good || topology.IsFatal(err) == good || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%q: %v", address, err)
		}
	}
}

func TestASecretThatIsMissingIsWaitedFor(t *testing.T) {
	s := Spout{URL: topology.Secret{File: filepath.Join(t.TempDir(), "url")}, Stream: "s", Fields: []string{"n"}}
	if _, err := jobtest.UseSpout(s); !errors.Is(err, fs.ErrNotExist) || topology.IsFatal(err) {
		t.Errorf("got %v", err)
	}
}

func TestAnEntryIsHeldOnceAndAckedOnlyToAServerThatDeliveredIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h, now := pendingEntries{entries: map[string]pendingEntry{}}, time.Unix(0, 0)
		// held has the text of each entry, and delivered those that the current server has given.
		held, inFlight, delivered := map[string]string{}, map[string]int{}, map[string]bool{}
		ids := rapid.SampledFrom([]string{"1", "2", "3", "4"})
		finish := func(t *rapid.T) {
			if id := ids.Draw(t, "id"); inFlight[id] > 0 {
				h.finish(id)
				inFlight[id]--
			}
		}
		ack := func(t *rapid.T, limit int, rereading bool) {
			h.countDone()
			acked, n := h.toAck(limit, rereading)
			for _, id := range acked {
				if inFlight[id] > 0 || !delivered[id] {
					t.Fatalf("%s is acked with %d in flight; delivered: %v", id, inFlight[id], delivered[id])
				}
			}
			h.forget(n)
			for id := range held {
				if h.has(id) {
					continue
				}
				if inFlight[id] > 0 || (delivered[id] || rereading) && !slices.Contains(acked, id) {
					t.Fatalf("%s is forgotten with no ack", id)
				}
				delete(held, id)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"deliver": func(t *rapid.T) {
				id, text := ids.Draw(t, "id"), rapid.SampledFrom([]string{"a", "a", "b"}).Draw(t, "text")
				isNew := held[id] != text
				if h.take(goredis.XMessage{ID: id, Values: map[string]any{"n": text}}, now) != isNew {
					t.Fatalf("%s is new: %v", id, isNew)
				}
				held[id], delivered[id] = text, true
				if isNew {
					inFlight[id]++
				}
			},
			"finish":    finish,
			"reconnect": func(*rapid.T) { h.reconnect(); clear(delivered) },
			"ack":       func(t *rapid.T) { ack(t, rapid.IntRange(0, 4).Draw(t, "limit"), rapid.Bool().Draw(t, "rereading")) },
			"": func(t *rapid.T) {
				if got := slices.Sorted(slices.Values(h.renew(now.Add(1), now, true))); !slices.Equal(got, slices.Sorted(maps.Keys(held))) {
					t.Fatalf("it renews %v of %v", got, held)
				}
			},
		})
		for id := range inFlight {
			for ; inFlight[id] > 0; inFlight[id]-- {
				h.finish(id)
			}
		}
		ack(t, math.MaxInt, false)
		if len(held)+len(h.entries)+len(h.done) > 0 {
			t.Fatalf("%v are never released", held)
		}
	})
}

func TestFieldsThatAreNotWrittenCountTowardsWhatIsHeld(t *testing.T) {
	w := writer{settings: Bolt{Stream: "out", Fields: []string{"k"}}, key: template{texts: []string{"out"}}}
	var size int
	d, err := jobtest.BoltFunc(func(in topology.Tuple, _ topology.Output) (err error) {
		_, size, err = w.Encode(nil, in)
		return err
	}, jobtest.From("rows", "k", "large"))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	if err := d.Feed(1, make([]byte, 4<<20)).Err(); err != nil || size < 4<<20 {
		t.Errorf("it counts %d bytes: %v", size, err)
	}
}

func FuzzTemplate(f *testing.F) {
	f.Add("a:{{{b}}}:{c}")
	f.Add("{}")
	f.Fuzz(func(t *testing.T, s string) {
		parsed, err := parseTemplate(s)
		if err != nil {
			return
		}
		escape := strings.NewReplacer("{", "{{", "}", "}}").Replace
		again := escape(parsed.texts[0])
		for i, field := range parsed.fields {
			again += "{" + field + "}" + escape(parsed.texts[i+1])
		}
		if again != s {
			t.Fatalf("%q is read as %q", s, again)
		}
	})
}
