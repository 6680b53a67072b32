package specfile_test

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

const cleanYAML = `name: demo
config:
  message_timeout: 5s
  params: {mood: "😀 a/b"}
spouts:
  - id: in
    type: source
    parallelism: 2
    with: {path: /data/in.txt, limit: 9223372036854775807}
bolts:
  - id: a
    type: sink
    inputs: [{from: in}]
  - id: b
    type: sink
    inputs: [{from: in}]
`

const escapedJSON = `{
	"name": "demo",
	"config": {"message_timeout": "5s", "params": {"mood": "\ud83d\ude00 a\/b"}},
	"spouts": [
		{"id": "in", "type": "source", "parallelism": 2, "with": {"path": "\/data\/in.txt", "limit": 9223372036854775807}}
	],
	"bolts": [
		{"id": "a", "type": "sink", "inputs": [{"from": "in"}], "with": null},
		{"id": "b", "type": "sink", "inputs": [{"from": "in"}]}
	]
}`

var mergedYAML = strings.Split(cleanYAML, "bolts:")[0] + `bolts:
  - &first {id: a, type: sink, inputs: [{from: in}]}
  - {<<: *first, id: b}
`

var someProgram = "program: " + strings.Repeat("aB", 32) + "\n"

func parse(t *testing.T, text string) *specfile.File {
	t.Helper()
	f, err := specfile.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func sameFile(a, b *specfile.File) bool {
	return reflect.DeepEqual(a.Spec, b.Spec) && a.Program == b.Program && reflect.DeepEqual(a.Args, b.Args)
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestParseFillsDefaults(t *testing.T) {
	s := parse(t, cleanYAML).Spec
	if s.Workers != 1 || s.Spouts[0].Parallelism != 2 || s.Bolts[1].Parallelism != 1 {
		t.Errorf("got %+v", s)
	}
	if got, want := string(s.Spouts[0].With), `{"path":"/data/in.txt","limit":9223372036854775807}`; got != want {
		t.Errorf("with is %s, want %s", got, want)
	}
}

func TestSavedFormsGiveTheCleanResult(t *testing.T) {
	utf16 := func(order unicode.Endianness, text string) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	clean := parse(t, cleanYAML)
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(cleanYAML, "\n", "\r\n"),
		"BOM":             "\ufeff" + cleanYAML,
		"UTF-16LE":        utf16(unicode.LittleEndian, cleanYAML),
		"UTF-16BE JSON":   utf16(unicode.BigEndian, escapedJSON),
		"no last newline": strings.TrimSpace(cleanYAML),
		"separators":      "---\n" + cleanYAML + "---\n",
		"JSON":            escapedJSON,
		"JSON with BOM":   "\ufeff" + escapedJSON,
		"merge keys":      mergedYAML,
	} {
		t.Run(name, func(t *testing.T) {
			if got := parse(t, text); !sameFile(got, clean) {
				t.Errorf("got %+v, want %+v", got.Spec, clean.Spec)
			}
		})
	}
}

func TestScalarsKeepTheirMeaning(t *testing.T) {
	s := parse(t, "name: 2024\nworkers: 010\nconfig: {max_pending: 1e3, ackers: 0, params: {a: 1.10, b: True, 3: 007, d: 2024-01-02}}").Spec
	want := map[string]string{"a": "1.10", "b": "True", "3": "007", "d": "2024-01-02"}
	if s.Name != "2024" || s.Workers != 10 || s.Config.MaxPending != 1000 || s.Ackers() != 0 || !reflect.DeepEqual(s.Config.Params, want) {
		t.Errorf("got %+v", s)
	}
}

func TestProgram(t *testing.T) {
	f := parse(t, someProgram+"args: [--passes, 3]")
	if f.Program != strings.Repeat("ab", 32) || !reflect.DeepEqual(f.Args, []string{"--passes", "3"}) || f.Spec.Name != "" {
		t.Errorf("got %+v", f)
	}
}

func TestParseNamesCauseAndPlace(t *testing.T) {
	for _, c := range [][2]string{
		{"", "the spec is empty"},
		{"# nothing\n", "the spec is empty"},
		{"null", "the spec is empty"},
		{"- a", "line 1: spec: expected keys and values, but found a list"},
		{"name: a\n---\nname: b", "line 2: a second document"},
		{"name: a\nname: b", "line 2: name: duplicate key; it is on line 1"},
		{"{\"name\": \"a\",\n\"name\": \"b\"}", "line 2: name: duplicate key"},
		{"spouts:\n- with:\n    a: 1\n    a: 2", "line 4: spouts[0].with.a: duplicate key"},
		{"bolts:\n- id: a\n- id: b\n  paralelism: 2", "line 4: bolts[1].paralelism: unknown key; the keys here are id, type, with, parallelism, tasks, inputs"},
		{"bolts: [{declared: {}}]", "bolts[0].declared: unknown key"},
		{"Name: a", "Name: unknown key"},
		{"\nworkers: 1.5", "line 2: workers: expected a whole number, but found 1.5"},
		{`workers: "3"`, `expected a whole number, but found the text "3"`},
		{"workers: .inf", "expected a whole number"},
		{"workers: 99999999999999999999", "out of range"},
		{`{"workers": 1e999999}`, "expected a whole number"},
		{"name: [a]", "name: expected text, but found a list"},
		{"name: !!binary aGk=", "the tag"},
		{"config: {debug: 1}", "config.debug: expected true or false"},
		{"config: {message_timeout: 30}", `config.message_timeout: "30" is not a duration`},
		{"config: {params: {a: }}", "config.params.a: expected text, but found no value"},
		{"bolts: [{inputs: [{fields: word}]}]", "bolts[0].inputs[0].fields: expected a list"},
		{"config: {<<: 1}", "config.<<: expected keys and values"},
		{"? [a]\n: b", "a key must be text"},
		{"\nworkers: 0", "line 2: workers: 0 is out of range"},
		{"spouts:\n- id: a\n  parallelism: 0", "line 3: spouts[0].parallelism: 0 is"},
		{"bolts: [{tasks: 0}]", "bolts[0].tasks: 0 is"},
		{"config: {message_timeout: 0s}", "config.message_timeout: 0 is"},
		{"config: {state_memory: 0MiB}", "config.state_memory: 0 is"},
		{"config: {state_memory: lots}", "is not a size"},
		{"config: {max_attempts: 0}", "config.max_attempts: 0 is"},
		{"program: abc", "program: \"abc\" is not a SHA-256"},
		{someProgram + "workers: 2", "line 2: workers: a program describes its own topology"},
		{someProgram + "name: a b", "line 2: name: \"a b\" is not a valid name"},
		{"args: [a]", "args: arguments are for a program"},
		{"name: a\n# caf\xe9\n", "line 2: this is not UTF-8"},
		{"@name: a", "line 1: malformed YAML"},
		{"config:\n\tdebug: true", "line 2: malformed YAML: found character that cannot start any token; YAML is indented with spaces"},
		{"{\"name\": \"a\"\n\"workers\": 2}", "line 2: malformed JSON"},
	} {
		_, err := specfile.Parse([]byte(c[0]))
		wantError(t, err, c[1])
	}
}

func TestASyntaxErrorWhoseLineIsNotKnownIsGivenNone(t *testing.T) {
	for _, text := range []string{"name: a\nworkers: *nowhere", "name: a\n# \x01"} {
		if _, err := specfile.Parse([]byte(text)); err == nil || !strings.HasPrefix(err.Error(), "malformed YAML") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestHostileInputIsRefusedCheaply(t *testing.T) {
	bomb := func(level string) string {
		text := "spouts:\n- with:\n    a0: &a0 {k: v}\n"
		for i := 1; i < 12; i++ {
			text += fmt.Sprintf("    a%d: &a%d "+level+"\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
		}
		return text
	}
	for name, c := range map[string][2]string{
		"oversized":    {strings.Repeat("#", specfile.MaxSize+1), "too large"},
		"open lists":   {strings.Repeat("[", specfile.MaxSize), "depth"},
		"open blocks":  {strings.Repeat("- ", specfile.MaxSize/2), "depth"},
		"deep JSON":    {strings.Repeat("[", 5000) + strings.Repeat("]", 5000), "levels deep"},
		"deep YAML":    {"a: " + strings.Repeat("[", 5000) + strings.Repeat("]", 5000), "levels deep"},
		"alias bomb":   {bomb("[%s]"), "alias"},
		"merge bomb":   {bomb("{<<: [%s]}"), "alias"},
		"long aliases": {"args: [&a " + strings.Repeat("x", 1<<16) + strings.Repeat(", *a", 1000) + "]", "alias"},
		"alias cycle":  {"config: &a {params: *a}", "alias *a"},
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := specfile.Parse([]byte(c[0]))
			runtime.ReadMemStats(&after)
			wantError(t, err, c[1])
			if used := after.TotalAlloc - before.TotalAlloc; used > 32<<20 {
				t.Errorf("allocated %d MiB", used>>20)
			}
		})
	}
}

func TestLocate(t *testing.T) {
	f := parse(t, cleanYAML)
	for path, line := range map[string]int{
		"name": 1, "workers": 1, "config.max_pending": 2, "spouts[0].with.path": 9, "bolts[1].tasks": 14, "bolts[1].inputs[0].from": 16, "bolts[7]": 10,
	} {
		fault := &topology.SpecError{Path: path, Message: "wrong"}
		got := f.Locate(f.Locate(fault))
		if want := fmt.Sprintf("line %d: %s: wrong", line, path); got.Error() != want || !errors.Is(got, fault) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if other := errors.New("other"); f.Locate(other).Error() != "other" || f.Locate(nil) != nil {
		t.Error("Locate changed an error that has no path")
	}
}

// FuzzParse checks that nothing panics, and that Marshal preserves whatever parses.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{cleanYAML, escapedJSON, mergedYAML, someProgram + "args: [1]", "bolts: [{with: {a: [0x1f, ~, <b>, 1e3]}, inputs: []}]", withSource("{dirs: [{literal: '/{a}'}], words: [NULL], extra: .5}")} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := specfile.Parse(data)
		if err != nil {
			return
		}
		if _, err := catalog.Load(file.Spec); err != nil && !strings.HasPrefix(file.Locate(err).Error(), "line ") {
			t.Errorf("no line for %v", err)
		}
		encoded, err := file.Marshal()
		if errors.Is(err, specfile.ErrTooLarge) {
			return
		}
		if again := parse(t, string(encoded)); !sameFile(file, again) {
			t.Errorf("%s gives %+v, want %+v", encoded, again.Spec, file.Spec)
		}
		if _, err := catalog.Accept(file); err != nil && specfile.LineOf(err) == 0 {
			t.Errorf("no line for %v", err)
		}
	})
}
