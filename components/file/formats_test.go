package file_test

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/internal/spouttest"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// outcome is the values that some tasks emitted, and the causes of their dead letters.
type outcome struct {
	values [][]any
	causes []string
}

func (o *outcome) add(task *jobtest.SpoutDriver, emits []jobtest.Emit) {
	o.values = append(o.values, jobtest.Values(emits)...)
	for _, r := range task.Rejected() {
		o.causes = append(o.causes, r.Cause.Error())
	}
}

func (o outcome) want(t *testing.T, values string, causes ...string) {
	t.Helper()
	if got := fmt.Sprint(o.values); got != values || !slices.EqualFunc(o.causes, causes, strings.Contains) {
		t.Errorf("got %.200q and the dead letters %q; want %q and %q", got, o.causes, values, causes)
	}
}

func readAll(t spouttest.T, spout file.Spout, tasks int) (o outcome) {
	t.Helper()
	for _, task := range spouttest.Open(t, spout, jobtest.NewRun(), tasks) {
		emits, err := task.Drain()
		check(t, err)
		o.add(task, emits)
	}
	return o
}

// refusal returns the error that every one of some tasks ends with, if it has anything to read. None may emit a record.
func refusal(t *testing.T, spout file.Spout, tasks int) (last error) {
	t.Helper()
	for _, task := range spouttest.Open(t, spout, jobtest.NewRun(), tasks) {
		emits, err := task.Drain()
		if len(emits)+len(task.Rejected()) > 0 {
			t.Errorf("it emitted %.100q and rejected %d records", fmt.Sprint(jobtest.Values(emits)), len(task.Rejected()))
		}
		last = cmp.Or(err, last)
	}
	return last
}

// wantThroughRestarts checks the first field of each record, in any order.
func wantThroughRestarts(t *rapid.T, spout file.Spout, want []string) {
	var got []string
	for _, v := range spouttest.ReadWithRestarts(t, spout, 3) {
		got = append(got, v.(string))
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// wantAsItGrows follows a file that is written in parts, and restarts between some of them.
func wantAsItGrows(t *rapid.T, dir string, spout file.Spout, content string, want []string) {
	l := newTail(t, dir, "growing", spout)
	var got []string
	for content != "" {
		n := min(len(content), rapid.OneOf(rapid.IntRange(1, 40), rapid.IntRange(1, len(content))).Draw(t, "part"))
		l.append("growing", content[:n])
		content = content[n:]
		got = append(got, l.after(0)...)
		if rapid.IntRange(0, 3).Draw(t, "restart") == 1 {
			l.save()
			l.restart()
		}
		if len(l.task.Rejected())+len(l.task.Reported()) > 0 {
			t.Fatalf("it rejected %v and reported %v", l.task.Rejected(), l.task.Reported())
		}
	}
	got = append(got, l.after(time.Minute)...)
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// checkInFolders runs a property, each time with a folder of its own.
func checkInFolders(t *testing.T, property func(t *rapid.T, dir string)) {
	parent := memoryDir(t)
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "")
		check(t, err)
		property(t, dir)
	})
}

func table(path string) file.Spout {
	return file.Spout{Path: topology.Glob(path), Format: file.CSV, Fields: []string{"id", "n"}, Types: map[string]string{"n": "int"}}
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const clean = "id,note,n\n007,x,1\n\"a,\"\"b\"\"\nc\",5\" disk,2\n"
	for name, text := range map[string]string{
		"clean":    clean,
		"clean.gz": clean,
		"windows":  "\ufeff" + strings.TrimSpace(strings.ReplaceAll(clean, "\n", "\r\n")),
		"wide":     utf16(t, unicode.LittleEndian, clean),
		"blanks":   "\n,,\n" + strings.Replace(clean, "1\n", "1\n\n \n,,\n", 1) + "\r\n",
		"title":    "Sales, 2030\n\n" + clean,
		"joined":   strings.Replace(clean, "1\n", "1\n\ufeffid,note,n\n", 1),
		"names":    strings.Replace(clean, "id,note,n", `"ID",note, n`, 1),
		"spaced":   "\"id\", \"note\", \"n\"\n 007, \"x, y\", 1\nn, note, id\n2, x, \"a,\"\"b\"\"\nc\"",
		"order":    "n,id\n 1,007\n\"2\",\"a,\"\"b\"\"\nc\"",
	} {
		got := readAll(t, table(write(t, t.TempDir(), name, text)), 2)
		if want := `[]interface {}{"007", 1}`; len(got.values) == 0 || fmt.Sprintf("%#v", got.values[0]) != want {
			t.Errorf("%s gave %#v", name, got.values)
		}
		got.want(t, "[[007 1] [a,\"b\"\nc 2]]")
	}
}

func TestSpacesStayUnlessTheHeaderHasThemToo(t *testing.T) {
	readAll(t, columns(write(t, t.TempDir(), "a", "a,b, c\n1, x,2\n"), "b"), 1).want(t, "[[ x]]")
	readAll(t, columns(write(t, t.TempDir(), "a", "a, b\n1, x\n2, \" y\"\n"), "b"), 1).want(t, "[[x] [ y]]")
}

func TestDelimiters(t *testing.T) {
	for delimiter, setting := range map[string]string{";": `";"`, "\t": "tab"} {
		spout := table(write(t, t.TempDir(), "a", strings.ReplaceAll("Sales\n\"id\"|n\na,b|1\n", "|", delimiter)))
		_, err := spouttest.Open(t, spout, jobtest.NewRun(), 1)[0].Drain()
		wantFatal(t, err, "a: line 2 is not the header")
		wantFatal(t, err, "set delimiter: "+setting)
		spout.Delimiter = strings.Trim(setting, `"`)
		readAll(t, spout, 1).want(t, "[[a,b 1]]")
	}
}

func TestAWrongHeaderIsFatal(t *testing.T) {
	for text, want := range map[string]string{
		"id,m\na,1\n": `no column "n", only "id", "m"`,
		"a,1\n":       "header: false",
		"id,n,n\n":    `2 columns called "n"`,
		"id,n\ra,1\r": "CR alone",
	} {
		_, err := spouttest.Open(t, table(write(t, t.TempDir(), "a", text)), jobtest.NewRun(), 1)[0].Drain()
		wantFatal(t, err, want)
	}
}

func TestLinesThatEndInCRAloneAreRefused(t *testing.T) {
	headless := table("")
	headless.Header = new(false)
	for text, spout := range map[string]file.Spout{
		"a\rb\r":                            {},
		strings.Repeat("a\r", file.MaxLine): {},
		"{}\r{}":                            {Format: file.JSONL, Fields: []string{"a"}},
		"a,1\rb,2\r":                        headless,
		"id,n,note\ra,1,x\r":                table(""),
		"id,n,note\ra,1,x\r\n":              table(""),
	} {
		spout.Path = topology.Glob(write(t, t.TempDir(), "a", text))
		_, err := spouttest.Open(t, spout, jobtest.NewRun(), 1)[0].Drain()
		wantFatal(t, err, "CR alone")
	}
	wantLines(t, write(t, t.TempDir(), "a", "10%\r20%\nb\rc"), "10%\r20%", "b\rc")
	wantLines(t, write(t, t.TempDir(), "a", "a\r"), "a")
}

func TestColumnTypes(t *testing.T) {
	spout := file.Spout{
		Format: file.CSV, Header: new(false), Delimiter: ";", Fields: []string{"i", "f", "b"}, Types: map[string]string{"i": "int", "f": "float", "b": "bool"},
		Path: topology.Glob(write(t, t.TempDir(), "a", "18446744073709551615;1.5;TRUE\n-9007199254740993;;0\n1.5;1;1\n1;NaN;1\n1;2,5;1\n1;1;ja\n1,2,3\n")),
	}
	readAll(t, spout, 1).want(t, "[[18446744073709551615 1.5 true] [-9007199254740993 <nil> false]]",
		`line 3: field "i": "1.5" is not a whole`, `line 4: field "f": "NaN" is not a number; if it means null, list it in nulls`, "set decimal_comma", `line 6: field "b": "ja"`, `set delimiter: ","`)
	spout.DecimalComma = true
	readAll(t, spout, 1).want(t, "[[-9007199254740993 <nil> false] [1 2.5 true]]", `line 1: field "f": "1.5" has a dot`, "line 3", "line 4", "line 6", "line 7")
}

func TestABadRowSwallowsNoOthers(t *testing.T) {
	text := "id,n\n\"open,1\nb,2\n\"c\",3\nshort\n\"x\ny\",1,2\ncaf\xe9,1\n\"q\"q,1\n\"open,1\nd,4"
	readAll(t, table(write(t, t.TempDir(), "a", text)), 1).want(t, "[[b 2] [c 3] [d 4]]", "a, line 2: a quote is opened", "line 5: the row should have 2 values, and has 1",
		"line 6: the row should have", "line 8: the text is not UTF-8", "line 9: a quoted value has text after", "line 10: a quote is opened")

	got := readAll(t, table(write(t, t.TempDir(), "a", "id,n\n\"open,1\n"+strings.Repeat("a,1\n", 30_000))), 1)
	if len(got.values) != 30_000 || len(got.causes) != 1 {
		t.Errorf("got %d rows and %q", len(got.values), got.causes)
	}
}

func TestAnObjectThatOutgrowsATupleIsADeadLetter(t *testing.T) {
	dir := t.TempDir()
	path := write(t, dir, "a", `{"a":{"b":"`+strings.Repeat("x", 5<<20)+"\"}}\n{\"a\":\"next\"}\n")
	spout := file.Spout{Path: topology.Glob(path), Format: file.JSONL, Fields: []string{"a", "a.b"}}
	readAll(t, spout, 1).want(t, "[[next <nil>]]", "a, line 1: ")
	l := newTail(t, dir, "a", spout)
	l.want(0, "next")
	if len(l.task.Rejected()) != 1 {
		t.Errorf("it rejected %d records", len(l.task.Rejected()))
	}
}

func TestDeadLettersNameTheirLineThroughRestarts(t *testing.T) {
	t.Parallel()
	parent := memoryDir(t)
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "")
		check(t, err)
		form := rapid.SampledFrom([]struct{ format, start, good, bad string }{
			{file.JSONL, "", "{\"id\":\"%d\"}\n\n", "{\"id\":\n"},
			{file.JSON, "", "{\"id\":\n\"%d\"} ", "[1]\n"},
			{file.CSV, "id,n\n", "%d,\"\n\"\n", "1,2,3\n"},
			{file.Lines, "", "%d\n", "\xff\n"},
		}).Draw(t, "form")
		name, text := rapid.SampledFrom([]string{"a", "a.gz"}).Draw(t, "name"), form.start
		var want, got []string
		for i, bad := range rapid.SliceOfN(rapid.Bool(), 0, 60).Draw(t, "bad") {
			if bad {
				want, text = append(want, fmt.Sprintf("%s/%s, line %d", dir, name, strings.Count(text, "\n")+1)), text+form.bad
			} else {
				want, text = append(want, fmt.Sprint(i)), text+fmt.Sprintf(form.good, i)
			}
		}
		spout, run := file.Spout{Path: topology.Glob(write(t, dir, name, strings.TrimSuffix(text, "\n"))), Format: form.format}, jobtest.NewRun()
		if form.format != file.Lines {
			spout.Fields = []string{"id"}
		}
		var all outcome
		for _, calls := range append(rapid.SliceOfN(rapid.IntRange(0, 9), 0, 3).Draw(t, "calls"), 200) {
			for _, task := range spouttest.Open(t, spout, run, rapid.IntRange(1, 5).Draw(t, "tasks")) {
				for range calls {
					if err := task.Next(); !errors.Is(err, topology.ErrEnd) {
						check(t, err)
					}
				}
				_, err := task.SavePositions()
				check(t, errors.Join(err, task.AckAll()))
				all.add(task, task.Take())
			}
		}
		for _, values := range all.values {
			got = append(got, values[0].(string))
		}
		for _, cause := range all.causes {
			where, _, _ := strings.Cut(cause, ": ")
			where, _, _ = strings.Cut(where, ", the record at")
			got = append(got, where)
		}
		slices.Sort(want)
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestSettingsAreChecked(t *testing.T) {
	fields := []string{"a"}
	for path, spouts := range map[string][]file.Spout{
		"with.format":          {{Format: "xml"}},
		"with.fields":          {{Fields: fields}, {Format: file.JSONL}, {Format: file.JSON}, {Format: file.CSV}, {Format: file.CSV, Fields: []string{"a", "a"}}},
		"with.delimiter":       {{Delimiter: ";"}, {Format: file.CSV, Fields: fields, Delimiter: ";;"}},
		"with.types":           {{Format: file.CSV, Fields: fields, Types: map[string]string{"b": "int"}}, {Types: map[string]string{"line": "int"}}},
		"with.types.a":         {{Format: file.CSV, Fields: fields, Types: map[string]string{"a": "date"}}, {Format: file.JSON, Fields: fields, Types: map[string]string{"a": "date"}}},
		"with.encoding":        {{Encoding: "ansi"}, {Encoding: "iso-2022-jp"}, {Encoding: "iso-2022-kr"}},
		"with.record_start":    {{RecordStart: "("}, {Format: file.CSV, Fields: fields, RecordStart: "a"}},
		"with.records":         {{Format: file.JSONL, Fields: fields, Records: "a"}},
		"with.nulls":           {{Nulls: fields}},
		"with.last_line_after": {{LastLineAfter: 1}},
	} {
		for _, spout := range spouts {
			spout.Path = "a"
			_, err := spout.Declare(nil)
			if fault, ok := errors.AsType[*topology.SpecError](err); !ok || fault.Path != path {
				t.Errorf("%+v gave %v", spout, err)
			}
		}
	}
}

// FuzzCSV checks that any text without NULs can be read, and that what the standard library accepts gives its rows.
func FuzzCSV(f *testing.F) {
	f.Add("a,\"b\"\"\r\nc\"\r\n\n\"\",d")
	f.Add("\"a,b\nc,d\n\"e\"f,\xff")
	f.Fuzz(func(t *testing.T, text string) {
		text = "a,b\n" + strings.ReplaceAll(text, "\x00", "0")
		got := readAll(t, file.Spout{Path: topology.Glob(write(t, t.TempDir(), "a", text)), Format: file.CSV, Header: new(false), Fields: []string{"a", "b"}}, 1)
		rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
		if err != nil || strings.ToValidUTF8(text, "") != text || strings.Contains(text, "\ufeff") || slices.ContainsFunc(rows, func(row []string) bool { return strings.TrimSpace(row[0]+row[1]) == "" }) {
			return
		}
		if fmt.Sprintf("%q", got.values) != fmt.Sprintf("%q", rows) || len(got.causes) > 0 {
			t.Errorf("got %q and %q, want %q", got.values, got.causes, rows)
		}
	})
}
