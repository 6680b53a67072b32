package redis

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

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

func TestAnEntryIsHeldOnceUntilTheServerHasItsAck(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h, now := pendingEntries{touched: map[string]time.Time{}}, time.Unix(0, 0)
		finished := map[string]bool{}
		ids := rapid.SampledFrom([]string{"1", "2", "3", "4"})
		finish := func(t *rapid.T) {
			id := ids.Draw(t, "id")
			if done, known := finished[id]; known && !done {
				h.finish(id)
				finished[id] = true
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"deliver": func(t *rapid.T) {
				id := ids.Draw(t, "id")
				done, known := finished[id]
				finished[id] = done
				if h.take(id, now) == known {
					t.Fatalf("%s is known: %v", id, known)
				}
			},
			"finish": finish,
			"ack": func(t *rapid.T) {
				all := h.toAck()
				acked := all[:rapid.IntRange(0, len(all)).Draw(t, "acked")]
				finish(t)
				h.forget(acked)
				for _, id := range acked {
					if !finished[id] {
						t.Fatalf("%s is not finished", id)
					}
					delete(finished, id)
				}
			},
			"": func(t *rapid.T) {
				if got := slices.Sorted(slices.Values(h.untouchedSince(now.Add(1)))); !slices.Equal(got, slices.Sorted(maps.Keys(finished))) {
					t.Fatalf("it renews %v of %v", got, finished)
				}
			},
		})
	})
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
