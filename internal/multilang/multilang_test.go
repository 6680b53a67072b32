package multilang_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/galestream/gale/internal/multilang"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

func read(text string) (multilang.Message, error) {
	return multilang.NewReader(strings.NewReader(text)).Read()
}

func emitOf(value string) string { return `{"command":"emit","tuple":[` + value + "]}\nend\n" }

func TestEveryFramingGivesTheSameMessage(t *testing.T) {
	const clean = "{\"command\": \"emit\", \"id\": 7,\n\"stream\": null, \"anchors\": \"4\", \"new\": {}, \"tuple\": [\"end\", 1.0]}\nend\n"
	want := multilang.Message{Command: "emit", ID: "7", Anchors: []string{"4"}, Tuple: []any{"end", value.NewDecimal(10, 1)}, NeedTaskIDs: true, Level: 2}
	for _, text := range []string{clean, "\ufeff" + clean, "\n\n" + strings.ReplaceAll(clean, "\n", "\r\n\r\n")} {
		messages := multilang.NewReader(iotest.OneByteReader(strings.NewReader(text + text)))
		for range 2 {
			got, err := messages.Read()
			got.Size = 0
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%q gave %+v, %v", text, got, err)
			}
		}
		if _, err := messages.Read(); err != io.EOF { //nolint:errorlint // a clean end has nothing joined to it
			t.Errorf("%q ends with %v", text, err)
		}
	}
}

func TestStrayOutputIsShown(t *testing.T) {
	for text, want := range map[string]string{
		"hello\n":                            `wrote "hello" to stdout`,
		"{'a': 1}\n" + emitOf("1"):           `wrote "{'a': 1}\n{`,
		`{"command":"sync"}`:                 `no line "end" follows it`,
		"{\"command\":\"sync\"} x\nend\n":    `expected the line "end"`,
		"{}\nend\n":                          `it has no "command"`,
		"end\n":                              "expected {",
		"{\"command\":\"emit\"}\nend\n":      `it has no "tuple"`,
		"{\"task\":\"3\"}\nend\n":            "expected a task id",
		emitOf(`"\x"`):                       "expected an escape",
		emitOf(strings.Repeat("[", 1000000)): "nests more than 10000 levels",
	} {
		if _, err := read(text); !errors.As(err, new(*multilang.ProtocolError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q gave %v, not %q", text, err, want)
		}
	}
}

var braces = bytes.Repeat([]byte("{"), 64<<10)

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, braces), nil }

func TestAMessageWithNoEndIsRefused(t *testing.T) {
	if _, err := multilang.NewReader(endless{}).Read(); !strings.Contains(fmt.Sprint(err), "no end within 64 MiB") {
		t.Error(err)
	}
}

func TestValuesThatCannotCrossLeaveTheMessageInOrder(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for value, fits := range map[string]bool{
		strings.Repeat("9", 38): true, strings.Repeat("9", 39): false, "-" + strings.Repeat("9", 38): true, "-" + strings.Repeat("9", 39): false,
		"1e999": false, "NaN": true, "-Infinity": true, `"\ud83d\ude00\ufffd"`: true, `"\ud83d"`: false, `"\ude00\ud83d"`: false,
		"\"\xff\"": false, `{"\ud83d":1}`: false, nested(64): true, nested(65): false,
	} {
		if m, err := read(emitOf(value)); err != nil || (m.ValueErr == nil) != fits {
			t.Errorf("%s gave %v, %v", value, m.ValueErr, err)
		}
	}
}

func TestValuesAreWrittenAsASCII(t *testing.T) {
	got, err := multilang.AppendValue(nil, []any{"é\U0001F600\n", 2.0, math.Copysign(0, -1), time.Unix(1, 5), time.Unix(0, 0).In(value.FixedZone(60)), time.Second})
	if want := `["\u00e9\ud83d\ude00\u000a",2.0,-0.0,"1970-01-01T00:00:01.000000005Z","1970-01-01T00:01:00+00:01",1000000000]`; string(got) != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestNumbersComeBackAsTheyWereSent(t *testing.T) {
	for text, want := range map[string]string{
		"1.50":                           "value.Decimal 1.50",
		"1.0":                            "value.Decimal 1.0",
		"5e0":                            "value.Decimal 5e0",
		"-0.0":                           "value.Decimal -0.0",
		"12345678901234567890.123456780": "value.Decimal 12345678901234567890.123456780",
		"18446744073709551615":           "uint64 18446744073709551615",
		"18446744073709551616":           "value.Decimal 18446744073709551616",
		"-9223372036854775809":           "value.Decimal -9223372036854775809",
		"1e20":                           "value.Decimal 100000000000000000000e0",
		"-9223372036854775808":           "int64 -9223372036854775808",
		"0." + strings.Repeat("3", 50):   "float64 0.3333333333333333",
	} {
		m, err := read(emitOf(text))
		if err != nil || m.ValueErr != nil {
			t.Fatal(text, err, m.ValueErr)
		}
		if written, err := multilang.AppendValue(nil, m.Tuple[0]); err != nil || fmt.Sprintf("%T %s", m.Tuple[0], written) != want {
			t.Errorf("%s is a %T, and is written as %s, %v", text, m.Tuple[0], written, err)
		}
	}
}

// keyOf gives equal bytes for equal values, such as a float and the decimal that it comes back as.
func keyOf(t *testing.T, values []any) (key []byte) {
	for _, v := range values {
		encoded, err := wire.AppendAny(nil, v)
		if err != nil {
			t.Fatal(err)
		}
		key = wire.AppendKey(key, encoded)
	}
	return key
}

// FuzzValue holds the codec to encoding/json, and to itself.
func FuzzValue(f *testing.F) {
	for _, seed := range []string{`"a\u00e9\ud83d\ude00\n\/"`, "-1.5e3", "4611686018427387904." + strings.Repeat("1", 30), "18446744073709551615", `{"a":[null,true,{}]}`, "NaN", `"\ud800"`, "1],\"id\":[2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		m, err := read(emitOf(value))
		var want, got []any
		standard := json.Valid([]byte(value)) && json.Unmarshal([]byte("["+value+"]"), &want) == nil
		if standard && err != nil {
			t.Fatal(err)
		}
		if err != nil || m.ValueErr != nil {
			return
		}
		written, err := multilang.AppendValue(nil, m.Tuple)
		if err != nil && !standard {
			return
		}
		if err := json.Unmarshal(written, &got); err != nil || standard && !reflect.DeepEqual(got, want) {
			t.Fatalf("wrote %s, %v; want %v", written, err, want)
		}
		again, err := read(emitOf(string(written[1 : len(written)-1])))
		if err != nil || len(m.Tuple) > 0 && !bytes.Equal(keyOf(t, again.Tuple), keyOf(t, m.Tuple)) {
			t.Fatalf("%v came back as %v, %v", m.Tuple, again.Tuple, err)
		}
	})
}
