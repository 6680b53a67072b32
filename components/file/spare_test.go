package file_test

import (
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/file/internal/disk"
)

func TestASlowFileIsNotEndedForTheCostOfCopying(t *testing.T) {
	dir := memoryDir(t)
	if !disk.KnowsReaders(dir) {
		t.Skip("every copy is whole here")
	}
	s, text := openExact(t, into(dir)), strings.Repeat("x", 1<<20)
	for n := range 24 {
		check(t, s.Feed(n, text).Wait())
		s.commit(s.prepare())
	}
	s.end()
	if files := glob(t, dir+"/*.jsonl"); len(files) != 1 {
		t.Errorf("it wrote %d files", len(files))
	}
	wantNoJournal(t, dir)
}

func TestWhatAReaderHoldsNeverChanges(t *testing.T) {
	t.Parallel()
	checkInFolders(t, func(t *rapid.T, dir string) {
		s, written := openExact(t, into(dir+"/out")), ""
		readers, links := map[*os.File]string{}, map[string]string{}
		for n := range rapid.IntRange(1, 12).Draw(t, "checkpoints") {
			s.commit(s.prepare(n))
			written += records(n)
			path := glob(t, dir+"/out/*.jsonl")[0]
			if data, err := os.ReadFile(path); string(data) != written {
				t.Fatalf("a new reader sees %q, %v", data, err)
			}
			switch rapid.SampledFrom([]string{"leave", "leave", "open", "link", "edit"}).Draw(t, "reader") {
			case "open":
				reader, err := os.Open(path)
				check(t, err)
				defer reader.Close()
				readers[reader] = written
			case "link":
				link := dir + "/" + strings.Repeat("l", n+1)
				check(t, os.Link(path, link))
				links[link] = written
			case "edit":
				check(t, os.WriteFile(path, []byte("x"), 0o600))
			}
		}
		for reader, want := range readers {
			if data, err := io.ReadAll(reader); string(data) != want {
				t.Fatalf("an open file went from %q to %q, %v", want, data, err)
			}
			if info, err := reader.Stat(); err != nil || want != written && info.Sys().(*syscall.Stat_t).Nlink > 0 {
				t.Fatalf("an open file that was replaced is not deleted, %v", err)
			}
		}
		for link, want := range links {
			if data, err := os.ReadFile(link); string(data) != want {
				t.Fatalf("a link went from %q to %q, %v", want, data, err)
			}
		}
		s.end(-1)
		check(t, s.Close())
		wantNoJournal(t, dir+"/out")
	})
}

func TestAFollowedFileThatBecomesASpareIsContinued(t *testing.T) {
	l := newTail(t, t.TempDir(), "*.jsonl", file.Spout{})
	l.append("a.jsonl", "one\n")
	l.want(time.Hour, "one")
	write(t, l.dir, ".gale/copy", "one\ntwo\n")
	l.rename("a.jsonl", ".gale/spare")
	l.rename(".gale/copy", "a.jsonl")
	l.want(time.Hour, "two")
}

func TestTheSpoutFollowsWhatTheBoltWrites(t *testing.T) {
	t.Parallel()
	checkInFolders(t, func(t *rapid.T, dir string) {
		s, l := openExact(t, into(dir)), newTail(t, dir, "*.jsonl", file.Spout{})
		defer s.Close()
		var got, want []string
		for n := range rapid.IntRange(1, 20).Draw(t, "checkpoints") {
			s.commit(s.prepare(n))
			want = append(want, strings.TrimSpace(records(n)))
			if rapid.Bool().Draw(t, "looks") {
				got = append(got, l.after(rapid.SampledFrom([]time.Duration{0, time.Second, time.Minute}).Draw(t, "wait"))...)
			}
			if rapid.IntRange(0, 3).Draw(t, "restart") == 0 {
				l.save()
				l.restart()
			}
		}
		for range 3 {
			got = append(got, l.after(time.Minute)...)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
