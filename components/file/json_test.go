package file_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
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

func document(path, records string) file.Spout {
	return file.Spout{Path: topology.Glob(path), Format: file.JSON, Fields: []string{"id"}, Records: records}
}

func jsonLines(path string) file.Spout {
	return file.Spout{Path: topology.Glob(path), Format: file.JSONL, Fields: []string{"id"}}
}

// documents are not JSON Lines, and each has the records a and b.
var documents = map[string]string{
	"array":        "[\n  {\"id\": \"a\"},\n  {\"id\": \"b\"}\n]\n",
	"array.gz":     "[\n  {\"id\": \"a\"},\n  {\"id\": \"b\"}\n]\n",
	"one line":     `[{"id":"a","x":"]}\"\\"},{"id":"b"}]`,
	"tight":        "[{\"id\":\"a\"},\n{\"id\":\"b\"}]",
	"comma first":  "[\n{\"id\":\"a\"}\n,{\"id\":\"b\"}\n]",
	"last comma":   "[\n{\"id\":\"a\"},\n{\"id\":\"b\"},\n]",
	"windows":      "\ufeff\r\n[\r\n\t{\r\n\t\t\"id\": \"a\"\r\n\t},\r\n\t{\r\n\t\t\"id\": \"b\"\r\n\t}\r\n]",
	"pretty":       "{\n  \"id\": \"a\",\n  \"x\": [\n    {\"id\": \"c\"}\n  ]\n}\n{\n  \"id\": \"b\"\n}\n",
	"joined":       "[{\"id\":\"a\"}]\n\ufeff[]\n[{\"id\":\"b\"}]\n",
	"no line ends": `{"id":"a"}{"id":"b"}`,
	"no brackets":  "{\"id\":\"a\"},\n{\"id\":\"b\"},\n",
}

func TestJSONAsPeopleSaveIt(t *testing.T) {
	dir := t.TempDir()
	for name, text := range documents {
		t.Run(name, func(t *testing.T) { readAll(t, document(write(t, dir, name, text), ""), 3).want(t, "[[a] [b]]") })
	}
	readAll(t, document(write(t, dir, "wide", utf16(t, unicode.LittleEndian, documents["array"])), ""), 3).want(t, "[[a] [b]]")
	readAll(t, document(write(t, dir, "empty", " [ ] "), ""), 1).want(t, "[]")
}

func TestADocumentIsRefusedAsJSONLines(t *testing.T) {
	dir := t.TempDir()
	for name, text := range documents {
		t.Run(name, func(t *testing.T) {
			wantFatal(t, refusal(t, jsonLines(write(t, dir, name, text)), 4), "set format: json")
		})
	}
	for _, text := range []string{
		"[]\n",
		"[\n{\"id\":\"a\"}\n]",
		"[\n{\"id\":NaN},\n{\"id\":\"b\"}\n",
		"[" + strings.Repeat(`{"id":"a"},`, 1<<20) + "{}]",
		`{"data":[` + strings.Repeat(`{"id":"a"},`, 1<<20) + "{}]}",
	} {
		wantFatal(t, refusal(t, jsonLines(write(t, dir, "a", text)), 2), "set format: json")
	}
	wantFatal(t, refusal(t, jsonLines(write(t, dir, "a", `{"n":1,"a":{"b":[{"id":"a"}]}}`+"\n")), 2), "set format: json and records: a.b")
}

func TestAFollowedDocumentIsRefusedAsJSONLines(t *testing.T) {
	l := newTail(t, t.TempDir(), "a", jsonLines(""))
	for line := range strings.Lines(documents["array"]) {
		l.append("a", line)
		l.want(0)
	}
	if errs := l.task.Reported(); len(errs) == 0 || !strings.Contains(errs[0].Error(), "set format: json") || len(l.task.Rejected()) > 0 {
		t.Errorf("it reported %v and rejected %v", errs, l.task.Rejected())
	}
}

func TestABadFirstLineIsOnlyADeadLetter(t *testing.T) {
	dir := t.TempDir()
	bad := []string{"[", "[]", `[{"id":"x"}]`, `{"id":"x"}{"id":"y"}`, "[INFO] starting,", `{"data":[{"id":"x"}]`}
	const whole = `{"id":"x","y":[{"z":[1]},{}],"w":2}`
	for cut := 1; cut < len(whole); cut++ {
		bad = append(bad, whole[:cut], whole[cut:])
	}
	for _, line := range bad {
		readAll(t, jsonLines(write(t, dir, "a", line+"\n{\"id\":\"a\"}\n")), 2).want(t, "[[a]]", "a, line 1: ")
	}
	readAll(t, jsonLines(write(t, dir, "a", "{\"id\":\"x\",\n\"n\":1}\n{\"id\":\"a\"}\n{\"id\":\"b\"}\n")), 1).want(t, "[[a] [b]]", "line 1: ", "line 2: ")
}

func TestALaterFragmentIsADeadLetterThatNamesTheFormat(t *testing.T) {
	readAll(t, jsonLines(write(t, t.TempDir(), "a", "{\"id\":\"a\"}\n{\n\"id\":\"b\"}\n")), 1).want(t, "[[a]]", "set format: json", "set format: json")
}

func TestABadElementIsADeadLetter(t *testing.T) {
	text := "[{\"id\":\"a\"}, 7, null,\n\"]\", [{}], {\"id\":NaN},\n{\n\"id\":\"5\" disk\"\n}, {\"id\":\"\xe9\"}, {\"id\":\"" + strings.Repeat("x", file.MaxLine) + "\"},\n{\"id\":\"b\"}] null"
	readAll(t, document(write(t, t.TempDir(), "a", text), ""), 1).want(t, "[[a] [b]]",
		"a, line 1, the record at byte 14: expected a JSON object, but found a number", "found null", "line 2, the record at byte 23: ", "found an array",
		"invalid JSON", "line 3", "set encoding", "the record is longer", "found null")
}

func TestBrokenJSONFailsAfterTheRecordsBeforeIt(t *testing.T) {
	for text, want := range map[string]string{
		`[{"id":"a"}`:                                "cut off",
		`[{"id":"a"},`:                               "cut off",
		`[{"id":"a"},{"id":"b`:                       "cut off",
		"{\"id\":\"a\"}\n{\"id\":\n{}\n{}\n":         "a, line 2: the file ends before",
		`[{"id":"a"} {"id":"b"}]`:                    `byte 13: it has "{\"id\":\"b\"}]" where a comma or ] is due`,
		"[{\"id\":\"a\"},\n{\"id\":1,\n{}]":          "a, line 3: invalid JSON at byte 25, in the value that starts on line 2: it has ] where } is due",
		`[{"id":"a"}]]`:                              "where an object is due",
		`{"id":"a"} id,n`:                            "where an object or an array is due",
		`[{"id":"a"},` + strings.Repeat("[", 20_000): "nests too many",
	} {
		emits, err := spouttest.Open(t, document(write(t, t.TempDir(), "a", text), ""), jobtest.NewRun(), 1)[0].Drain()
		wantFatal(t, err, want)
		if got := fmt.Sprint(jobtest.Values(emits)); got != "[[a]]" {
			t.Errorf("%.40q gave %s", text, got)
		}
	}
}

func TestRecordsInAWrapper(t *testing.T) {
	dir := t.TempDir()
	const wrapper = `{"id":"w", "note":"\"a\":[", "x":[{"b":[]}], "a": {"n":2, "b": [{"id":"a","v":1}, {"id":"b"}], "next":{}}, "z":"}"}`
	path := write(t, dir, "a", wrapper)
	readAll(t, document(path, "a.b"), 1).want(t, "[[a] [b]]")
	readAll(t, document(path, ""), 1).want(t, "[[w]]")
	readAll(t, document(write(t, dir, "pages", "["+wrapper+`,{"a":null},{"a.b":[{"id":"c"}]}]`+wrapper), "a.b"), 1).want(t, "[[a] [b] [c] [a] [b]]")
	wantFatal(t, refusal(t, document(path, "data"), 1), `no key "data", only ["id" "note" "x" "a" "z"]`)
	wantFatal(t, refusal(t, document(path, "a"), 1), "does not start an array")

	wantFatal(t, refusal(t, document(write(t, dir, "pages", `[{"data":[{"id":"a"}]}]`), ""), 1), "set records: data")

	spout := document(path, "")
	spout.Fields = []string{"id", "v"}
	wantFatal(t, refusal(t, spout, 1), "set records: a.b")
	spout.Records = "."
	readAll(t, spout, 1).want(t, "[[w <nil>]]")

	path = write(t, dir, "large", `{"id":"w","old":[`+strings.Repeat(`{"id":"x"},`, 1<<20)+`{}],"new":[{"id":"a"}]}`)
	wantFatal(t, refusal(t, document(path, ""), 1), "set records: old")
	readAll(t, document(path, "new"), 1).want(t, "[[a]]")
}

// drawDocument returns a text, its setting records, and its ids.
func drawDocument(t *rapid.T) (text, records string, ids []string) {
	records = rapid.SampledFrom([]string{"", "a.b"}).Draw(t, "records")
	for range rapid.IntRange(1, 4).Draw(t, "values") {
		objects := []any{}
		for range rapid.IntRange(0, 8).Draw(t, "elements") {
			ids = append(ids, fmt.Sprint(len(ids), rapid.StringOfN(rapid.RuneFrom([]rune("{}[],\"\\\né")), 0, 4, -1).Draw(t, "id")))
			objects = append(objects, map[string]any{"id": ids[len(ids)-1], "more": []any{map[string]int{"n": 1}}})
		}
		values := []any{objects}
		if records != "" {
			values = []any{map[string]any{"_": 12, "a": map[string]any{"b": objects, "c": []string{"]"}}}}
		} else if rapid.Bool().Draw(t, "bare") {
			values = objects
		}
		for _, v := range values {
			var encoded bytes.Buffer
			encoder := json.NewEncoder(&encoded)
			encoder.SetIndent("", rapid.SampledFrom([]string{"", " "}).Draw(t, "indent"))
			check(t, encoder.Encode(v))
			text += rapid.SampledFrom([]string{"", "\n", "\ufeff"}).Draw(t, "between") + strings.TrimSpace(encoded.String())
		}
	}
	return text, records, ids
}

func TestEachJSONRecordOnceThroughRestarts(t *testing.T) {
	t.Parallel()
	checkInFolders(t, func(t *rapid.T, dir string) {
		text, records, ids := drawDocument(t)
		spout := document(write(t, dir, rapid.SampledFrom([]string{"a", "a.gz"}).Draw(t, "name"), text), records)
		wantThroughRestarts(t, spout, ids)
		wantAsItGrows(t, dir, spout, text, ids)
	})
}

func TestAFollowedArrayCanGrowOverItsBracket(t *testing.T) {
	l := newTail(t, t.TempDir(), "a", document("", ""))
	write(t, l.dir, "a", "[{\"id\":\"a\"}\n]")
	l.want(time.Minute, "a")
	write(t, l.dir, "a", "[{\"id\":\"a\"},\n{\"id\":\"b\"}\n]")
	l.want(0, "b")
}

func TestLaterRunsReadOnlyNewJSON(t *testing.T) {
	for _, name := range []string{"a", "a.gz"} {
		dir := t.TempDir()
		b := newBatches(t, document(dir+"/"+name, ""))
		extend(t, dir, name, `[{"id":"a"},{"id":"b"}]`)
		b.run(1)
		b.want("b")
		extend(t, dir, name, `{"id":"c"} `)
		b.want("c")
		extend(t, dir, name, `[{"id":"d"}]`)
		b.want("d")
		b.want()
	}
}

func TestALongArrayTakesLittleMemory(t *testing.T) {
	const size = 32 << 20
	element := `{"id":"a","pad":"` + strings.Repeat("x", 8<<10) + `"},`
	path := write(t, t.TempDir(), "a", "["+strings.Repeat(element, size/len(element))+"{}]")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := readAll(t, document(path, ""), 1)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; len(got.values) != size/len(element)+1 || used > size/4 {
		t.Errorf("%d records took %d bytes", len(got.values), used)
	}
}

// FuzzJSON checks that any text can be read, and that an array which the standard library accepts gives one tuple or
// dead letter for each element.
func FuzzJSON(f *testing.F) {
	for _, text := range documents {
		f.Add(text)
	}
	f.Add(`{"a":{"x":1,"b":[1,"\\",{"id":[{}]}]}}`)
	path := f.TempDir() + "/a"
	f.Fuzz(func(t *testing.T, text string) {
		check(t, os.WriteFile(path, []byte(" "+text), 0o644))
		for i, spout := range []file.Spout{document(path, ""), document(path, "a.b"), jsonLines(path)} {
			task := spouttest.Open(t, spout, jobtest.NewRun(), 1)[0]
			emits, err := task.Drain()
			var elements []json.RawMessage
			if i == 0 && json.Unmarshal([]byte(text), &elements) == nil && elements != nil && (err != nil || len(emits)+len(task.Rejected()) != len(elements)) {
				t.Errorf("got %d tuples, %v and %v, want %d", len(emits), task.Rejected(), err, len(elements))
			}
		}
	})
}
