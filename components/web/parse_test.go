package web

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"github.com/tmaxmax/go-sse"
	"pgregory.net/rapid"
)

func split(body string) ([]string, error) {
	data, err := unpack([]byte(body))
	if err != nil {
		return nil, err
	}
	records, err := splitBody(data, func([]byte) error { return nil })
	var texts []string
	for _, r := range records {
		texts = append(texts, string(r))
	}
	return texts, err
}

func gzipped(text string) string {
	var b bytes.Buffer
	w, _ := gzip.NewWriterLevel(&b, gzip.BestSpeed)
	_, _ = io.WriteString(w, text)
	w.Close()
	return b.String()
}

func TestEveryLayoutGivesTheSameRecords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(options ...string) string { return rapid.SampledFrom(options).Draw(t, "choice") }
		records := rapid.SliceOfN(rapid.SampledFrom([]string{`{}`, `{"a":"]},\n"}`, "{\r\n  \"a\": [1,\n {}]\n}"}), 1, 6).Draw(t, "records")
		end := pick("\n", "\r\n", "\n\n", " ", "")
		body := strings.Join(records, end)
		if rapid.Bool().Draw(t, "array") {
			body = "[" + end + strings.Join(records, pick("", " ")+","+end) + end + "]"
		}
		body = pick("", bom) + pick("", end) + body + pick("", end)
		if rapid.IntRange(0, 9).Draw(t, "gzip") == 9 {
			body = gzipped(body)
		}
		if got, err := split(body); err != nil || !slices.Equal(got, records) {
			t.Fatalf("%q gave %q, %v", body, got, err)
		}
	})
}

func TestAFaultyBodyIsExplained(t *testing.T) {
	for body, want := range map[string]string{
		"\r\n":                             "the body is empty",
		"{}\n{\"a\":1\n{}\n":               "line 2: invalid character",
		"{}\r\n\r\n7":                      "line 3: a record must be a JSON object",
		"[{},\n[{}]]":                      "line 2: a record must be",
		"[{}\n{}]":                         "line 2: ",
		"[{},\n]":                          "line 2: ",
		"[{},\n{}":                         "line 2: the body ends",
		"{}\n{\"a\":":                      "line 2: the body ends",
		"{},{}":                            "line 1: ",
		"{}\n]":                            "line 2: ",
		"a=1&b=2":                          "line 1: invalid character",
		"{\"a\":\"\xff\"}":                 "line 1: the record is not UTF-8",
		gzipped("{}")[:14]:                 "cannot gunzip",
		strings.Repeat(`{"a":`, 1_000_000): "line 1: ",
	} {
		if got, err := split(body); got != nil || err == nil || !strings.HasPrefix(err.Error(), want) || errors.As(err, new(tooLarge)) {
			t.Errorf("%.40q gave %q and %v, not %q", body, got, err, want)
		}
	}
	for _, body := range []string{
		gzipped(strings.Repeat(" ", MaxBody+1)), strings.Repeat("{}", MaxRecords+1), `{"a":"` + strings.Repeat("x", MaxRecord) + `"}`,
	} {
		if _, err := split(body); !errors.As(err, new(tooLarge)) {
			t.Errorf("%.40q gave %v", body, err)
		}
	}
}

func FuzzSplitBody(f *testing.F) {
	for _, seed := range []string{"{}\n{\"a\":1}", `[{}, {"a":[]}] {}`, "[{},,{}]", "[,{}]", "[}", bom + "[]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		records, err := split(body)
		if err == nil && strings.HasPrefix(body, "[") && json.NewDecoder(strings.NewReader(body)).Decode(new(json.RawMessage)) != nil {
			t.Fatalf("%q was taken", body)
		}
		for _, r := range records {
			if !json.Valid([]byte(r)) || r[0] != '{' {
				t.Fatalf("%q gave the record %q", body, r)
			}
		}
	})
}

func readAll(in io.Reader, next func(*eventReader) (event, error)) (r *eventReader, events []event) {
	r = &eventReader{in: bufio.NewReader(in)}
	for e, err := next(r); err == nil; e, err = next(r) {
		events = append(events, e)
	}
	return r, events
}

// FuzzEvents compares the parser, fed a byte at a time, with another.
func FuzzEvents(f *testing.F) {
	for _, seed := range []string{
		bom + "data: a\n\n", ": ping\n\ndata:a\r\ndata\r\ndata:  b\r\n\r\n", "id: 1\revent: x\rdata: a\r\rdata: b\n\nid\ndata: c\n\n",
		"id: 1\n\nretry: 5\nother: x\ndata: a\n\nid: 2\ndata: cut\n", "event: x\n\ndata: a:b\n\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		_, events := readAll(iotest.OneByteReader(strings.NewReader(stream)), (*eventReader).nextEvent)
		control := func(r rune) bool { return r < ' ' && r != '\n' && r != '\r' || r == 0x7f }
		// The two differ on purpose over ids that no header can carry, and the other skips a mark after blank lines.
		if !utf8.ValidString(stream) || strings.ContainsFunc(stream, control) || len(stream) > maxID || strings.LastIndex(stream, bom) > 0 {
			return
		}
		var got, want []sse.Event
		for _, e := range events {
			if len(e.data) > 0 {
				got = append(got, sse.Event{LastEventID: e.id, Type: e.kind, Data: string(e.data)})
			}
		}
		for e, err := range sse.Read(strings.NewReader(stream), nil) {
			if e.Type == "" {
				e.Type = unnamedType
			}
			if err == nil && e.Data != "" {
				want = append(want, e)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%q gave %q, not %q", stream, got, want)
		}
	})
}

func TestAnEventThatIsCutShortLeavesTheID(t *testing.T) {
	r, events := readAll(strings.NewReader("retry: 1500\nid: 1\ndata: a\n\nid: \x01\ndata: b\n\nretry: x\nid: 2\ndata: c\n"), (*eventReader).nextEvent)
	if len(events) != 2 || r.id != "1" || r.retry != 1500*time.Millisecond {
		t.Errorf("got %d events, the id %q and a retry of %v", len(events), r.id, r.retry)
	}
}

func TestALastLineCountsUnlessTheConnectionBroke(t *testing.T) {
	const lines = bom + "a\r\n\r\n \nb"
	_, whole := readAll(strings.NewReader(lines), (*eventReader).nextLine)
	_, cut := readAll(io.MultiReader(strings.NewReader(lines), iotest.ErrReader(io.ErrUnexpectedEOF)), (*eventReader).nextLine)
	if len(whole) != 2 || string(whole[0].data)+string(whole[1].data) != "ab" || len(cut) != 1 {
		t.Errorf("got %v and %v", whole, cut)
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	date := func(d time.Duration) string { return now.Add(d).Format(http.TimeFormat) }
	for value, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-1": 0, "3": 3 * time.Second, "99999999999999999999": longestRetryAfter, date(time.Minute): time.Minute, date(-time.Hour): 0,
	} {
		if got := retryAfter(http.Header{"Retry-After": {value}}, now); got != want {
			t.Errorf("%q gave %v, not %v", value, got, want)
		}
	}
	if got := retryAfter(http.Header{"Retry-After": {date(time.Hour + time.Second)}, "Date": {date(time.Hour)}}, now); got != time.Second {
		t.Errorf("a server whose clock is ahead gave %v", got)
	}
}

func BenchmarkSplitBody(b *testing.B) {
	decoder, _ := JSON.decoder(nil, []string{"campaign", "ts"}, nil)
	body := bytes.Repeat([]byte(`{"campaign":"spring-sale","kind":"view","ts":1767225600000,"user":123456}`+"\n"), 1000)
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		if _, err := splitBody(body, decoder.Parse); err != nil {
			b.Fatal(err)
		}
	}
}
