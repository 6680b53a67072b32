package file_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/topology"
)

func encode(t rapid.TB, encoding, text string) string {
	found, err := htmlindex.Get(encoding)
	check(t, err)
	encoded, err := found.NewEncoder().String(text)
	check(t, err)
	return encoded
}

func encoded(path, encoding string) file.Spout {
	return file.Spout{Path: topology.Glob(path), Encoding: encoding}
}

func TestANamedEncodingThroughRestarts(t *testing.T) {
	t.Parallel()
	// In Shift JIS, the second byte of 表 is a backslash. In UTF-16, one of 上 is a line feed.
	samples := [][2]string{{"Windows-1252", "café €5"}, {"latin1", "Grüße"}, {"shift_jis", "表示"}, {"utf-16le", "上😀"}, {"utf-16be", "上😀"}}
	checkInFolders(t, func(t *rapid.T, dir string) {
		sample := rapid.SampledFrom(samples).Draw(t, "sample")
		form := rapid.SampledFrom([]struct{ format, start, record string }{
			{file.Lines, "", "%s\r\n"}, {file.CSV, "id\n", "%s\n"}, {file.JSON, "", `{"id":"%s"}`}, {file.JSONL, "", `{"id":"%s"}` + "\n"},
		}).Draw(t, "form")
		text := form.start
		var want []string
		for i := range rapid.IntRange(1, 30).Draw(t, "records") {
			want = append(want, fmt.Sprint(i, strings.Repeat(sample[1], rapid.SampledFrom([]int{1, 20, 300}).Draw(t, "size"))))
			text += fmt.Sprintf(form.record, want[i])
		}
		content := encode(t, sample[0], text)
		spout := encoded(write(t, dir, rapid.SampledFrom([]string{"a", "a.gz"}).Draw(t, "name"), content), sample[0])
		if form.format != file.Lines {
			spout.Format, spout.Fields = form.format, []string{"id"}
		}
		wantThroughRestarts(t, spout, want)
		wantAsItGrows(t, dir, spout, content, want)
	})
}

func TestAFollowedFileIsNotDecodedAgainFromItsStart(t *testing.T) {
	l := newTail(t, t.TempDir(), "a", encoded("", "utf-16le"))
	line := strings.Repeat("x", 10_000)
	content := ""
	for i := range 6 {
		content += encode(t, "utf-16le", line+"\n")
		if i == 5 {
			// Decoding would stop at this half of a surrogate pair.
			content = content[:30_000] + "\x00\xd8" + content[30_002:]
		}
		write(t, l.dir, "a", content)
		l.want(0, line)
	}
}

func TestAByteOrderMarkOverridesTheEncoding(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a", "a.gz"} {
		for _, content := range []string{"\ufeffé\n", utf16(t, unicode.BigEndian, "é\n"), "\xe9\n"} {
			readAll(t, encoded(write(t, dir, name, content), "cp1252"), 2).want(t, "[[é]]")
		}
	}
}

func TestTextFullOfNULsIsRefused(t *testing.T) {
	dir := t.TempDir()
	for _, order := range []string{"utf-16le", "utf-16be"} {
		for _, text := range []string{"id\r\nlogin ok\r\n", "пользователь вошёл\nпользователь вышел\n"} {
			path := write(t, dir, "a", encode(t, order, text))
			for _, spout := range []file.Spout{encoded(path, ""), encoded(path, "latin1"), columns(path, "id"), jsonLines(path), document(path, "")} {
				wantFatal(t, refusal(t, spout, 4), "full of NUL bytes, as UTF-16 without a byte order mark is; if it is that, set encoding")
			}
		}
	}
	wantFatal(t, refusal(t, encoded(write(t, dir, "a", encode(t, "utf-16be", "ok\n")), "utf-16"), 1), "the other byte order")

	l := newTail(t, t.TempDir(), "a", file.Spout{})
	l.append("a", encode(t, "utf-16le", "ok\n"))
	l.want(0)
	if errs := l.task.Reported(); len(errs) == 0 || !strings.Contains(errs[0].Error(), "set encoding") {
		t.Errorf("it reported %v", errs)
	}
}

func TestTheNULsThatACrashLeavesCostNoWholeRecord(t *testing.T) {
	for _, size := range []int{4, 200_000} {
		dir, hole := t.TempDir(), strings.Repeat("\x00", size)
		for text, spout := range map[string]file.Spout{
			"1 a\n" + hole + "2 b\n":                             {},
			hole + "1 a\n" + hole + "2 b\n":                      multiline(""),
			"id,n\n1 a,x\n" + hole + "2 b,y\n":                   columns("", "id"),
			`{"id":"1 a"}` + "\n" + hole + `{"id":"2 b"}` + "\n": jsonLines(""),
			`{"id":"1 a"}` + hole + `{"id":"2 b"}`:               document("", ""),
		} {
			spout.Path = topology.Glob(write(t, dir, "a", text))
			readAll(t, spout, 3).want(t, "[[1 a] [2 b]]")
		}
	}
	hole := strings.Repeat("\x00", 99)
	path := write(t, t.TempDir(), "a", "a\ntorn"+hole+"b\nc\n"+hole)
	readAll(t, encoded(path, ""), 1).want(t, "[[a] [c]]", "line 2: the text has 99 NUL bytes in a row, as a crash leaves", "line 4: the text has 99 NUL")
}

func TestARecordThatIsNotTextIsADeadLetter(t *testing.T) {
	dir, long := t.TempDir(), strings.Repeat("a", 200)
	path := write(t, dir, "a", long+"\x00b\n\x00c\x00d\x00\ncaf\xe9\nd\n")
	readAll(t, encoded(path, ""), 2).want(t, "[["+long+"\x00b] [d]]", "line 2: the text is full of NUL", "line 3: the text is not UTF-8; set encoding")
	readAll(t, jsonLines(write(t, dir, "a", "{\"id\":\"caf\xe9\"}\n")), 1).want(t, "[]", "set encoding")
	readAll(t, encoded(write(t, dir, "a", "a\n\x81\nb\n"), "sjis"), 1).want(t, "[[a] [b]]", "line 2: the text is not valid shift_jis")
	wantFatal(t, refusal(t, columns(write(t, dir, "a", "ann\xe9e\n1\n"), "année"), 1), "set encoding")
}
