package pattern

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const access = `203.0.113.9 - frank [10/Oct/2030:13:55:36 -0700] "GET /shop/cart?id=17&ref=mail HTTP/1.1" 200 2326 "https://example.com/start" "Mozilla/5.0 (X11; Linux x86_64)"`

var logs = []struct{ name, pattern, line string }{
	{"combined", `^(\S+) (\S+) (\S+) \[([\w:/]+\s[+\-]\d{4})\] "(\S+)\s?(\S+)?\s?(\S+)?" (\d{3}|-) (\d+|-)\s?"?([^"]*)"?\s?"?([^"]*)?"?$`, access},
	{"fluentd", `^(?P<remote>[^ ]*) (?P<host>[^ ]*) (?P<user>[^ ]*) \[(?P<time>[^\]]*)\] "(?P<method>\S+)(?: +(?P<path>[^\"]*?)(?: +\S*)?)?" (?P<code>[^ ]*) (?P<size>[^ ]*)(?: "(?P<referer>[^\"]*)" "(?P<agent>[^\"]*)")?$`, access},
	{"greedy", `(.*) - (.*) \[(.*)\] "(.*)" (\d+) (\d+)`, access},
	{"lazy", `^(.*?) .*?\[(.*?)\] "(.*?)" (\d+)`, access},
	{"status", `" (?P<status>[1-5]\d\d) `, access},
	{"absent", `(?i)(error|fatal|panic): (.*)`, access},
	{"syslog", `^<(\d+)>(\w{3}\s+\d+ \d\d:\d\d:\d\d) (\S+) ([^:\[]+)(?:\[(\d+)\])?: (.*)$`, `<34>Oct 11 22:14:15 gate su[2210]: 'su root' failed for lonvick on /dev/pts/8`},
	{"sshd", `(Failed|Accepted) (\w+) for (?:invalid user )?(\S+) from (\d{1,3}(?:\.\d{1,3}){3}) port (\d+)`, `Dec 10 06:55:48 gate sshd[24200]: Failed password for invalid user webmaster from 198.51.100.186 port 38926 ssh2`},
	{"log4j", `^(\d{4}-\d{2}-\d{2} \d{2}:\d{2}:\d{2},\d{3})\s+(TRACE|DEBUG|INFO|WARN|ERROR)\s+\[(.+?)\]\s+([\w.$]+)\s*[-:] (.*)`, `2030-10-18 18:01:47,978 INFO [main] org.apache.hadoop.mapreduce.v2.app.MRAppMaster: Created MRAppMaster for application 1445144423722`},
	{"logfmt", `level=(\w+).*\bmsg="((?:[^"\\]|\\.)*)".*took=([\d.]+)(ms|s)`, `ts=2030-01-02T03:04:05Z level=warn caller=main.go:31 msg="Größe \"über\" dem Limit für 東京" took=12.5ms`},
	{"postgres", `^(\S+ \S+ \w+) \[(\d+)\] (?:(\w+)@(\w+) )?(\w+):\s+duration: ([\d.]+) ms\s+statement: (?s:(.*))`, "2030-03-01 09:00:00.123 UTC [4711] shop@orders LOG:  duration: 1204.551 ms  statement: SELECT *\n FROM orders WHERE id = 7"},
	{"cri", `^(?P<time>.+) (?P<stream>stdout|stderr) (?P<tag>[^ ]*) (?P<log>.*)$`, `2030-10-06T00:17:09.669794202Z stdout F The order 4711 was paid by card, and is on its way`},
	{"email", `([\w.+-]+)@([\w-]+(?:\.[\w-]+)+)`, `Oct 11 22:14:15 mail postfix/smtp[3011]: 4F9D195432C: to=<first.last@mail.example.com>, relay=none, delay=0.4`},
	{"uuid", `\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b`, `nova.compute.manager 2030-05-16 00:00:04.500 2931 INFO [req-3ea4052c-895d-4b64-9e2d-04d64c4d94ab - - -] VM Started`},
}

func agree(t interface{ Fatalf(string, ...any) }, expression string, texts ...string) {
	m, err := Compile(expression)
	plain, plainErr := regexp.Compile(expression)
	if (err == nil) != (plainErr == nil) {
		t.Fatalf("%q: got the error %v, want %v", expression, err, plainErr)
	}
	if err != nil {
		return
	}
	for _, text := range texts {
		want := plain.FindSubmatchIndex([]byte(text))
		if got := m.Find([]byte(text)); !slices.Equal(got, want) || m.Match([]byte(text)) != (want != nil) {
			t.Fatalf("%q in %q: got %v, want %v", expression, text, got, want)
		}
	}
}

func TestLogsAreMatchedWithoutRegexp(t *testing.T) {
	for _, log := range logs {
		m, err := Compile(log.pattern)
		if err != nil {
			t.Fatal(err)
		}
		if result := m.machine.search([]byte(log.line)); result == gaveUp || (result == matched) == (log.name == "absent") {
			t.Errorf("%s: the outcome is %d", log.name, result)
		}
		for i := range log.line {
			agree(t, log.pattern, log.line[:i], log.line[i:], log.line[:i]+"\xff"+log.line[i:])
		}
	}
}

func TestWhatBacktracksBadlyIsLeftToRegexp(t *testing.T) {
	text := strings.Repeat("a", 100_000)
	for _, expression := range []string{`(a+)+b`, `(a|aa)*$`, `a*b`, `.*?.*?b`, `(a*)*`, `a{1000}b{1000}c{1000}`} {
		m, err := Compile(expression)
		if err != nil {
			t.Fatal(err)
		}
		if result := m.machine.search([]byte(text)); result != gaveUp {
			t.Errorf("%s: the outcome is %d", expression, result)
		}
		agree(t, expression, text[:5000])
	}
}

func expressions(depth int) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		var all string
		for range rapid.IntRange(0, 4).Draw(t, "parts") {
			part := rapid.SampledFrom([]string{
				"a", "b", "ab", " ", "é", "k", "(?i:k)", "(?i:é)", ".", "(?s:.)", `\w`, `\S`, `\pL`, "[^a]", "[^é]", "[ab]", `\x{fffd}`, `\x{d800}`, `[^\x00-\x{10ffff}]`,
				"^", "$", "(?m:^)", "(?m:$)", `\b`, `\B`, `\n`,
			}).Draw(t, "atom")
			if depth > 0 && rapid.Bool().Draw(t, "nested") {
				part = "(" + strings.Join(rapid.SliceOfN(expressions(depth-1), 1, 3).Draw(t, "alternatives"), "|") + ")"
			}
			all += part + rapid.SampledFrom([]string{"", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{0,2}", "{0}"}).Draw(t, "repeat")
		}
		return all
	})
}

func TestAnyExpressionMatchesAsInRegexp(t *testing.T) {
	characters := rapid.SampledFrom([]string{"a", "a", "b", " ", "\n", "é", "É", "K", "\u212a", "\ufffd", "\xff", "\xc3", "\xa9", "\xe2\x84"})
	texts := rapid.Map(rapid.SliceOfN(characters, 0, 10), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		agree(t, expressions(2).Draw(t, "expression"), rapid.SliceOfN(texts, 20, 20).Draw(t, "texts")...)
	})
}

func FuzzFind(f *testing.F) {
	for _, log := range logs {
		f.Add(log.pattern, log.line)
	}
	f.Fuzz(func(t *testing.T, expression, text string) { agree(t, expression, text) })
}

func BenchmarkLogs(b *testing.B) {
	for _, log := range logs {
		m, _ := Compile(log.pattern)
		line := []byte(log.line)
		for name, find := range map[string]func([]byte) []int{"pattern": m.Find, "regexp": m.plain.FindSubmatchIndex} {
			b.Run(log.name+"/"+name, func(b *testing.B) {
				for b.Loop() {
					find(line)
				}
			})
		}
	}
}
