package multilang_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/galestream/gale/internal/multilang"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

const greeting = `{"pid": 1}` + multilang.End

// read returns the first message after the handshake.
func read(text string) (multilang.Message, error) {
	messages := multilang.NewReader(strings.NewReader(greeting+text), io.Discard)
	if m, err := messages.Read(); err != nil {
		return m, err
	}
	return messages.Read()
}

func emitOf(value string) string { return `{"command":"emit","tuple":[` + value + "]}\nend\n" }

func TestEveryFramingGivesTheSameMessage(t *testing.T) {
	const clean = "{\"command\": \"emit\", \"id\": 7,\n\"stream\": null, \"anchors\": \"4\", \"new\": {}, \"tuple\": [\"end\", 1.0]}\nend\n"
	want := multilang.Message{Command: "emit", ID: "7", Number: 7, Anchors: []int64{4}, Tuple: []any{"end", value.NewDecimal(10, 1)}, NeedTaskIDs: true, Level: 2}
	for _, text := range []string{clean, "\ufeff" + clean, "\n\n" + strings.ReplaceAll(clean, "\n", "\r\n\r\n")} {
		messages := multilang.NewReader(iotest.OneByteReader(strings.NewReader(text+text)), io.Discard)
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

func TestABrokenMessageIsShown(t *testing.T) {
	for text, want := range map[string]string{
		"{'command': 'sync'}\nend\n":                          `wrote "{'command': 'sync'}" to stdout`,
		`{"command":"emit","tuple":[]}` + "\n" + emitOf("1"):  `expected the line "end"`,
		`"command":"emit","tuple":[]}` + multilang.End:        "expected {",
		"{\"command\":\"emit\",\nhello\n\"tuple\":[]}\nend\n": `expected " at "hello`,
		`{"command":"sync"}`:                                  `no line "end" follows it`,
		"{\"command\":\"sync\"} x\nend\n":                     `expected the line "end"`,
		`{"command":"end"}` + "\n50%end\n" + emitOf("1"):      `expected the line "end"`,
		`{"command":"sync"}` + "\n50%end\n" + emitOf("1"):     `expected the line "end"`,
		"{}\nend\n":                          `it has no "command"`,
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

// strays is what programs print. Any of it may come before any message.
var strays = []string{
	"Welcome!\n", "no newline", "\n", "end\n", "the end\n", "{", "}", `"`, `\`, "{'a': 1}\n", `{"level":"info","pid":7}` + "\n", `{"pid": 7}`,
	"[1, 2]\n", "{\n  \"a\": [\n", `{"command": "next"}` + "\n", "\x1b[32mok\x1b[0m\r", "\xff\x00", strings.Repeat("x", 70_000),
}

func TestStrayOutputIsPassedOnAndLeavesEveryMessageWhole(t *testing.T) {
	texts := []string{greeting, emitOf(`"}{\"\\", {"command": "sync"}`), "{\n \"command\": \"ack\",\n \"id\": \"{\"\n}\r\nend\r\n"}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		var stdout, printed, logged strings.Builder
		for _, text := range texts {
			var stray string
			for range random.IntN(4) {
				// After an object, a line "end" makes a message of it.
				if next := strays[random.IntN(len(strays))]; next != "end\n" || !strings.Contains(stray, "{") {
					stray += next
				}
			}
			printed.WriteString(stray)
			stdout.WriteString(stray + text)
		}
		messages := multilang.NewReader(strings.NewReader(stdout.String()), &logged)
		for _, text := range texts {
			got, err := messages.Read()
			want, _ := read(text)
			got.Size, want.Size = 0, 0
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d: %q gave %+v, %v", seed, text, got, err)
			}
		}
		if strings.ReplaceAll(logged.String(), "\n", "") != strings.ReplaceAll(printed.String(), "\n", "") {
			t.Fatalf("seed %d: %.300q was logged as %.300q", seed, printed.String(), logged.String())
		}
	}
}

func TestBeforeTheHandshakeOnlyABrokenReplyIsAnError(t *testing.T) {
	for text, broken := range map[string]bool{`{"version": 2}`: false, "{'pid': 1}": true, `{"conf":{},"pidDir":"/tmp"}`: true} {
		m, err := multilang.NewReader(strings.NewReader(text+multilang.End+greeting), io.Discard).Read()
		if (err != nil) != broken || m.PID == broken {
			t.Errorf("%s gave %+v, %v", text, m, err)
		}
	}
}

// FuzzStray checks that no stray output makes an emit vanish or change with no error.
func FuzzStray(f *testing.F) {
	for _, stray := range strays[:len(strays)-1] {
		f.Add(stray, `a"}\`)
	}
	f.Fuzz(func(t *testing.T, stray, text string) {
		value, err := multilang.AppendValue(nil, text)
		if err != nil {
			return
		}
		messages := multilang.NewReader(strings.NewReader(greeting+stray+emitOf(string(value))), io.Discard)
		var last multilang.Message
		for m, err := messages.Read(); !errors.Is(err, io.EOF); m, err = messages.Read() {
			if err != nil {
				return
			}
			last = m
		}
		if len(last.Tuple) != 1 || last.Tuple[0] != text {
			t.Fatalf("the last message is %+v", last)
		}
	})
}

const compactGreeting = `{"pid": 1, "compact": true}` + multilang.End

// readAll returns the messages after the handshake, without what depends on their form.
func readAll(text string) (all []multilang.Message, _ error) {
	messages := multilang.NewReader(strings.NewReader(text), io.Discard)
	for {
		m, err := messages.Read()
		if errors.As(err, new(*multilang.ProtocolError)) {
			return all, err
		} else if err != nil {
			return all[1:], nil
		}
		m.Size, m.Level, m.ID, m.NeedTaskIDs = 0, 0, "", false
		all = append(all, m)
	}
}

// FuzzCompact holds the compact forms to the plain ones, after any stray output.
func FuzzCompact(f *testing.F) {
	for _, stray := range strays {
		f.Add(stray, `"a}",1.50,[{}]`)
	}
	f.Add("", `"`+strings.Repeat("x", 200_000)+`"`)
	f.Add("", "1e999")
	f.Fuzz(func(t *testing.T, stray, values string) {
		if !json.Valid([]byte("["+values+"]")) || strings.Contains(values, "\n") || strings.Contains(stray, "\x1e") {
			return
		}
		want, err := readAll(greeting + `{"command":"emit","anchors":["7"],"tuple":[` + values + "]}\nend\n" + `{"command":"ack","id":"7"}` + multilang.End)
		if err != nil {
			t.Fatal(err)
		}
		got, err := readAll(compactGreeting + stray + "\x1e[7,[" + values + "]]\n\x1e[7]\n")
		if err != nil && strings.Contains(stray, "{") {
			return
		}
		if err != nil || len(got) < 2 || !reflect.DeepEqual(got[len(got)-2:], want) {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	})
}

func TestABrokenCompactMessageIsAnError(t *testing.T) {
	for _, text := range []string{"\x1e\n", "\x1e[7\n", "\x1e[]\n", "\x1e[-7]\n", "\x1e[7,1]\n", "\x1e[7] x\n", `{"command":"sync"}` + "\x1e[7]\n"} {
		if got, err := readAll(compactGreeting + text); err == nil {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}

func TestTheCompactFormIsStrayOutputUnlessItWasAgreed(t *testing.T) {
	if got, err := readAll(greeting + "\x1e[7]\n"); len(got) > 0 || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

var braces = bytes.Repeat([]byte("{"), 64<<10)

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, braces), nil }

func TestAMessageWithNoEndIsRefused(t *testing.T) {
	if _, err := multilang.NewReader(endless{}, io.Discard).Read(); !strings.Contains(fmt.Sprint(err), "no end within 64 MiB") {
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
