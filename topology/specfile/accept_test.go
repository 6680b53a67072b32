package specfile_test

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

// submitted returns a source's settings as a worker has them, after the command has sent the spec from dir to a node.
func submitted(t *testing.T, with, dir string) *source {
	t.Helper()
	f := parse(t, withSource(with))
	if err := catalog.ResolvePaths(f, dir); err != nil {
		t.Fatal(err)
	}
	sent, err := f.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	top, err := catalog.Accept(parse(t, string(sent)))
	if err != nil {
		t.Fatal(err)
	}
	return loadSource(t, &specfile.File{Spec: top.Spec})
}

// posted is submitted for a spec that goes straight to the API.
func posted(t *testing.T, with string) *source {
	t.Helper()
	top, err := catalog.Accept(parse(t, withSource(with)))
	if err != nil {
		t.Fatal(err)
	}
	return loadSource(t, &specfile.File{Spec: top.Spec})
}

func TestScalarsLoseNothing(t *testing.T) {
	n := func(text string) json.Number { return json.Number(text) }
	cases := map[string]source{
		`{words: [NA, \N, null, "", NULL, Null, ~, -, N/A, NaN, .nan, -999, 0.0, 1e3, 007, no, False, '\N', 0000-00-00]}`: {
			Words: []string{"NA", `\N`, "null", "", "NULL", "Null", "~", "-", "N/A", "NaN", ".nan", "-999", "0.0", "1e3", "007", "no", "False", `\N`, "0000-00-00"},
		},
		"{extra: [0.10, 19.990000000000000000001, .5, -.5, +1.50, 2., 1_000.25, 1e-7, .5e3, True, FALSE]}": {
			Extra: []any{n("0.10"), n("19.990000000000000000001"), n("0.5"), n("-0.5"), n("1.50"), n("2.0"), n("1000.25"), n("1e-7"), n("0.5e3"), true, false},
		},
		`{extra: [".5", "True", "null", 007, 01.50, +4420, 2024_01, 0x1F, 2006-01-02, 15:04, null, NULL, ~]}`: {
			Extra: []any{".5", "True", "null", "007", "01.50", "+4420", "2024_01", "0x1F", "2006-01-02", "15:04", nil, nil, nil},
		},
		"{extra: {.5: .5, True: {literal: a}}}":  {Extra: map[string]any{".5": n("0.5"), "True": map[string]any{"literal": "a"}}},
		"{words: &w [NULL, .5], extra: *w}":      {Words: []string{"NULL", ".5"}, Extra: []any{nil, n("0.5")}},
		"{<<: {words: [NULL]}, label: null}":     {Words: []string{"NULL"}},
		"{label: {literal: 1.50}, rate: 0.1}":    {Label: "1.50", Rate: 0.1},
		"\n    label: Jan 2, 2006 at 3:04pm MST": {Label: "Jan 2, 2006 at 3:04pm MST"},
	}
	for _, text := range []string{
		"+02:00", "-05:00", "+0200", "+02", "-0", "Z", "2006-01-02", "2006-1-2", "20060102", "060102", "20060102150405.000", "15:04", "15:04:05.000", "02.01",
		"2006.010", "2006-01-02 15:04:05", "2006-01-02T15:04:05Z07:00", "2006_01", "1e3",
	} {
		cases["{label: "+text+"}"], cases["\n    label: "+text] = source{Label: text}, source{Label: text}
	}
	for with, want := range cases {
		for _, got := range []*source{submitted(t, with, "/"), posted(t, with)} {
			if !reflect.DeepEqual(*got, want) {
				t.Errorf("%s: got %#v, want %#v", with, *got, want)
			}
		}
	}
}

func TestOnlyTheTextThatTheUserWroteCanHoldAPlaceholder(t *testing.T) {
	for _, name := range []string{"{day}", "$HOME", "%Y", "{{ .x }}", `a\b`} {
		dir := filepath.Join(t.TempDir(), name)
		got := submitted(t, `{path: "*.txt", dirs: [out, {literal: "{day}"}, {literal: ~/x}]}`, dir)
		want := []topology.Path{topology.Path(dir + "/out"), topology.Path(dir + "/{day}"), topology.Path(dir + "/~/x")}
		if ok, _ := filepath.Match(string(got.Path), dir+"/a.txt"); !ok || !reflect.DeepEqual(got.Dirs, want) {
			t.Errorf("got %+v", got)
		}
		wantError(t, catalog.ResolvePaths(parse(t, withSource(`{dirs: [out, "out/{n}"]}`)), dir), `line 5: spouts[0].with.dirs[1]: "out/{n}" has the placeholder "{n}"`)
	}
}

func TestAStoredSpecIsNotCheckedAgain(t *testing.T) {
	stored := &topology.Spec{Name: "a", Workers: 1, Spouts: []topology.Component{
		{ID: "in", Type: "source", Parallelism: 1, With: json.RawMessage(`{"dirs":["/out/{day}","/out\\${x}"]}`)},
	}}
	if got := loadSource(t, &specfile.File{Spec: stored}); !reflect.DeepEqual(got.Dirs, []topology.Path{"/out/{day}", `/out\${x}`}) {
		t.Errorf("got %+v", got)
	}
}

func TestAcceptKeepsAChangeToTheParsedSpec(t *testing.T) {
	f := parse(t, withSource("{label: a}"))
	f.Spec.Spouts[0].With = json.RawMessage(`{"label":"b"}`)
	if _, err := catalog.Accept(f); err != nil || loadSource(t, f).Label != "b" {
		t.Errorf("got %s, %v", f.Spec.Spouts[0].With, err)
	}
}

func TestWhatWouldBeMisreadIsRefusedWithItsCause(t *testing.T) {
	block := func(lines string) string { return withSource("\n    " + lines) }
	for _, c := range [][2]string{
		{block("label: “out”"), "line 6: curly quotes"},
		{block("words: [‘NA’]"), "line 6: curly quotes"},
		{block("label: out\u00a0"), "line 6: a key or a value starts or ends with a no-break"},
		{block("label: \u200bout"), "line 6: a key or a value starts or ends with a no-break or invisible space"},
		{block("label: ! (a || b)"), "line 6: a value that starts with !"},
		{"name: é\r\nconfig: {params: {é: ! a}}\r\n", "line 2: a value that starts with !"},
		{block("label: !done"), `the tag "!done"; if it is text, put it in single quotes`},
		{block("label: &hunter2"), "line 6: a value that starts with &"},
		{block("label: |\n    rate: 1"), "line 6: | or > starts a block"},
		{block(`words: ["\N"]`), `line 6: in double quotes, \N is a control character; write '\N'`},
		{block("words:\n    - #N/A"), "words[0]: expected text, but found no value; if it is text, put it in single quotes"},
		{block("words: NULL"), "line 6: spouts[0].with.words: expected a list, as in [NULL]"},
		{block("label: {day}"), "label: expected text, but found keys and values; if it is text, put it in single quotes"},
		{block("label: {{day}}"), "put text such as {{name}} in quotes"},
		{block("label: {day}/out"), "put text that has braces or brackets in quotes"},
		{withSource("{dirs: [out/{day}]}"), "put text that has braces or brackets in quotes"},
		{withSource("{label: ${HOME}/out}"), "put text that has braces or brackets in quotes"},
		{withSource("{label: Jan 2, 2006}"), "If it belongs to the text before the comma, put that text in quotes"},
		{block("label: %Y/%m"), "put text that starts with *, %, @ or ` in quotes"},
		{block("path: *.csv"), "put text that starts with *, %, @ or ` in quotes"},
		{block(`path: "C:\data\in.csv"`), "put text that has a backslash in single quotes"},
		{block(`path: C:\data\in.csv`), "`C:\\data\\in.csv` is a Windows path"},
		{block(`dirs: [out\counts]`), "is a Windows path"},
		{block("path: >\n      /in.csv\n"), "has a line break"},
		{"```yaml\n" + cleanYAML + "```\n", "line 1: malformed YAML: found character that cannot start any token; a code fence"},
		{"name: a\nworkers:\u00a01\nspouts: []", "no-break"},
		{"name: a\nconfig:\n\u00a0\u00a0debug: true", "line 3: a key or a value starts or ends with a no-break"},
		{"// my job\n" + escapedJSON, "on line 1, a comment starts with #"},
		{cleanYAML + "\x1a", "on line 17, remove the control character"},
	} {
		f, err := specfile.Parse([]byte(c[0]))
		if err == nil {
			_, err = catalog.Accept(f)
		}
		wantError(t, err, c[1])
	}
}

func TestQuotedTextIsNeverATypo(t *testing.T) {
	want := []string{"“a”", "a\u00a0", "! a", "&a", "|", "a “b”"}
	if got := submitted(t, "{words: ['“a”', 'a\u00a0', '! a', '&a', '|', a “b”]}", "/"); !reflect.DeepEqual(got.Words, want) {
		t.Errorf("got %q", got.Words)
	}
}

func TestAnEventTimesZoneAndFormatNeedNoQuotes(t *testing.T) {
	for _, format := range []string{"2006-01-02", "20060102", "20060102150405.000", "15:04"} {
		f := parse(t, withSource("{}\n  event_time: {field: line, lag: 1d12h, zone: +02:00, format: "+format+"}"))
		sent, err := f.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		want := topology.EventTime{Field: "line", Lag: topology.Duration(36 * time.Hour), Zone: "+02:00", Format: format}
		if got := parse(t, string(sent)).Spec.Spouts[0].EventTime; *got != want {
			t.Errorf("got %+v, want %+v", *got, want)
		}
	}
}
