package file_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/topology"
)

func multiline(path string) file.Spout {
	return file.Spout{Path: topology.Glob(path), RecordStart: `^\d+ `}
}

func TestLinesJoinTheRecordBeforeThem(t *testing.T) {
	dir := t.TempDir()
	text := "\ufeff\r\nbanner\r\n1 boom\r\n\tat a\r\n\r\n\tat 2 b\r\n\ufeff2 fine\r\n3 caf\r\n\xe9\r\n4 last\r\n\tat c"
	readAll(t, multiline(write(t, dir, "a", text)), 3).want(t, "[[banner] [1 boom\n\tat a\n\n\tat 2 b] [2 fine] [4 last\n\tat c]]", "a, line 8: the text is not UTF-8")
	readAll(t, multiline(write(t, dir, "a", "one\ntwo\n")), 1).want(t, "[]", "no line of the file matches record_start")
}

func TestAnOverlongRecordIsOneDeadLetter(t *testing.T) {
	t.Parallel()
	dir, half := t.TempDir(), strings.Repeat("x", file.MaxLine/2+100)
	for _, long := range []string{"\n" + half + "\n" + half, "\n" + half + half + half, half + half + half} {
		path := write(t, dir, "a", "1 a\n2 b"+long+"\nmore\n3 c\n4 d"+long)
		readAll(t, multiline(path), 1).want(t, "[[1 a] [3 c]]", "line 2: the record is longer", "the record is longer")
	}
	if got := readAll(t, multiline(write(t, dir, "a", "1 "+half+"\n2 "+half+"\nmore")), 1); len(got.values) != 2 || len(got.causes) > 0 {
		t.Errorf("got %d records and %q", len(got.values), got.causes)
	}
}

func TestEachMultilineRecordOnceThroughRestarts(t *testing.T) {
	t.Parallel()
	checkInFolders(t, func(t *rapid.T, dir string) {
		var want []string
		for i, more := range rapid.SliceOfN(rapid.IntRange(0, 3), 1, 30).Draw(t, "lines") {
			want = append(want, fmt.Sprint(i, " boom", strings.Repeat("\n\tat 1 b", more)))
		}
		text := strings.Join(want, "\n") + "\n"
		spout := multiline(write(t, dir, rapid.SampledFrom([]string{"a", "a.gz"}).Draw(t, "name"), text))
		wantThroughRestarts(t, spout, want)
		wantAsItGrows(t, dir, spout, text, want)
	})
}

func TestAFollowedRecordEndsWhenItsFilePauses(t *testing.T) {
	l := newTail(t, t.TempDir(), "a", multiline(""))
	l.append("a", "1 a\n")
	for range 10 {
		l.want(0)
		l.append("a", "x\n")
	}
	l.want(5*time.Second, "1 a"+strings.Repeat("\nx", 10))
	l.append("a", "late\n2 b\n\tat")
	l.want(time.Hour, "late")
	l.append("a", " c\n3 ")
	l.want(5*time.Second, "2 b\n\tat c")
}

func TestAnUpdateThatAddsRecordStartKeepsAFollowedPosition(t *testing.T) {
	l := newTail(t, t.TempDir(), "a", file.Spout{})
	l.append("a", "1 a\n")
	l.want(0, "1 a")
	l.save()
	l.spout.RecordStart = `^\d`
	l.restart()
	l.append("a", "2 b\nc\n")
	l.want(time.Minute, "2 b\nc")
}
