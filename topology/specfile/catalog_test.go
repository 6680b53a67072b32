package specfile_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

type source struct {
	Path  topology.Glob   `json:"path"`
	Dirs  []topology.Path `json:"dirs"`
	Limit *int64          `json:"limit"`
	Seed  uint64          `json:"seed"`
	Rate  float64         `json:"rate"`
	Label string          `json:"label"`
	Words []string        `json:"words"`
	Extra any             `json:"extra"`
}

func (source) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Fields("line"), nil
}
func (source) OpenSpout(topology.Task) (topology.Spout, error) { return nil, errors.ErrUnsupported }

type sink struct{}

func (sink) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, nil
}
func (sink) OpenBolt(topology.Task) (topology.Bolt, error) { return nil, errors.ErrUnsupported }

var catalog = specfile.Catalog{
	Spouts: map[string]func() topology.SpoutType{"source": func() topology.SpoutType { return new(source) }},
	Bolts:  map[string]func() topology.BoltType{"sink": func() topology.BoltType { return new(sink) }},
}

func withSource(with string) string {
	return "name: a\nspouts:\n- id: in\n  type: source\n  with: " + with
}

func loadSource(t *testing.T, f *specfile.File) *source {
	t.Helper()
	top, err := catalog.Load(f.Spec)
	if err != nil {
		t.Fatal(err)
	}
	return top.Code.Spouts["in"].(*source)
}

func TestLoadDecodesSettingsExactly(t *testing.T) {
	got := loadSource(t, parse(t, withSource("{limit: 9_007_199_254_740_993, seed: 18446744073709551615, rate: .5, label: 2024_01, extra: [9007199254740993]}")))
	want := &source{Limit: new(int64(9007199254740993)), Seed: 1<<64 - 1, Rate: 0.5, Label: "2024_01", Extra: []any{json.Number("9007199254740993")}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestLoadedSpecLoadsAndMarshalsAgain(t *testing.T) {
	top, err := catalog.Load(parse(t, cleanYAML).Spec)
	if err != nil {
		t.Fatal(err)
	}
	data, err := (&specfile.File{Spec: top.Spec}).Marshal()
	if err != nil {
		t.Fatal(err)
	}
	for _, spec := range []*topology.Spec{top.Spec, parse(t, string(data)).Spec} {
		if again, err := catalog.Load(spec); err != nil || !reflect.DeepEqual(again.Spec, top.Spec) {
			t.Errorf("got %+v, %v", again, err)
		}
	}
}

func TestLoadNamesCauseAndPlace(t *testing.T) {
	for _, c := range [][2]string{
		{withSource("{pth: /a}"), "line 5: spouts[0].with.pth: unknown key; the keys here are path, dirs"},
		{withSource("\n    limit: 1.5"), "line 6: spouts[0].with.limit: expected a whole number"},
		{withSource("{seed: -1}"), "spouts[0].with.seed: -1 is out of range"},
		{withSource("{rate: .nan}"), "spouts[0].with.rate: expected a number"},
		{withSource("[a]"), "spouts[0].with: expected keys and values"},
		{withSource("{path: a.txt}"), `spouts[0].with.path: "a.txt" is a relative path`},
		{withSource("{dirs: [/a, b]}"), `spouts[0].with.dirs[1]: "b" is a relative path`},
		{"spouts: [{id: a}]", "spouts[0].type: a spout needs a type; the spout types are source"},
		{"spouts: [{type: sink}]", `"sink" is a bolt, not a spout`},
		{"bolts: [{type: source}]", `"source" is a spout, not a bolt`},
		{"bolts: [{type: snk}]", `bolts[0].type: unknown type "snk"; the bolt types are sink`},
		{"bolts: [{type: sink, with: {a: 1}}]", "there are no settings here"},
		{strings.Replace(cleanYAML, "from: in", "from: out", 1), `line 13: bolts[0].inputs[0].from: unknown component "out"`},
	} {
		f := parse(t, c[0])
		_, err := catalog.Load(f.Spec)
		wantError(t, f.Locate(err), c[1])
	}
}

func TestResolvePaths(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "jobs [*]")
	book := filepath.Join(dir, "book[1].txt")
	if err := errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(book, nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	resolved := func(with string) *source {
		f := parse(t, withSource(with))
		if err := catalog.ResolvePaths(f, dir); err != nil {
			t.Fatal(err)
		}
		return loadSource(t, f)
	}
	got := resolved(`{path: "*.txt", dirs: [2024, /abs, ../up], label: out}`)
	if matches, _ := filepath.Glob(string(got.Path)); !reflect.DeepEqual(matches, []string{book}) {
		t.Errorf("%s matches %q", got.Path, matches)
	}
	want := []topology.Path{topology.Path(dir + "/2024"), "/abs", topology.Path(filepath.Dir(dir) + "/up")}
	if !reflect.DeepEqual(got.Dirs, want) || got.Label != "out" {
		t.Errorf("got %+v", got)
	}
	if got := resolved(`{path: "book[1].txt"}`); string(got.Path) != book {
		t.Errorf("a literal name became %s", got.Path)
	}
	wantError(t, catalog.ResolvePaths(parse(t, withSource("{pth: a}")), dir), "line 5: spouts[0].with.pth")
}
