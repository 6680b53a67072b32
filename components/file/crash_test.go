package file_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/galestream/gale/job/jobtest"
)

const childDirVariable = "GALE_TEST_SINK_DIR"

// child returns a command that runs the current test again, with a folder in childDirVariable.
func child(t *testing.T, dir string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	cmd.Env = append(os.Environ(), childDirVariable+"="+dir)
	return cmd
}

func TestKillLosesNoAckedLineAndTearsNone(t *testing.T) {
	if dir := os.Getenv(childDirVariable); dir != "" {
		for bolt, n := mustOpenSink(t, dir), 0; ; n++ {
			check(t, bolt.Feed(n, strings.Repeat("x", 10_000)).Wait())
			fmt.Println(n)
		}
	}
	t.Parallel()
	dir := t.TempDir()
	cmd := child(t, dir)
	stdout, err := cmd.StdoutPipe()
	check(t, errors.Join(err, cmd.Start()))
	acked := 0
	for acks := bufio.NewScanner(stdout); acks.Scan(); {
		acked++
		if acked == 50 {
			check(t, cmd.Process.Kill())
		}
	}
	if err := cmd.Wait(); acked < 50 {
		t.Fatalf("the child ended after %d acks: %v", acked, err)
	}
	visible(t, dir)

	longAgo := time.Now().Add(-time.Hour)
	for _, journal := range glob(t, dir+"/.gale/*.part") {
		check(t, os.Chtimes(journal, longAgo, longAgo))
	}
	mustOpenSink(t, dir)
	wantNumbered(t, visible(t, dir), acked)
}

// A limit on the size of files cuts a write short just as a full disk does.
func TestAShortWriteTearsNothing(t *testing.T) {
	const tuples = 10
	if dir := os.Getenv(childDirVariable); dir != "" {
		var before syscall.Rlimit
		check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
		check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1000, Max: before.Max}))
		bolt := mustOpenSink(t, dir)
		for n := range tuples - 1 {
			check(t, bolt.Feed(n, strings.Repeat("x", 300)).Wait())
		}
		tooLarge, reported := bolt.Feed(tuples-1, strings.Repeat("x", 2000)), len(bolt.Reported())
		eventually(t, "a failed write", func() bool { return len(bolt.Reported()) > reported })
		visible(t, dir)
		if tooLarge.Outcome() != jobtest.Held {
			t.Errorf("a tuple that was not written is %s", tooLarge.Outcome())
		}
		check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before))
		check(t, errors.Join(tooLarge.Wait(), bolt.Finish()))
		return
	}
	t.Parallel()
	dir := t.TempDir()
	if output, err := child(t, dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	wantNumbered(t, visible(t, dir), tuples)
}

// wantNumbered checks that the lines count up from 0, and that there are at least so many.
func wantNumbered(t *testing.T, text string, least int) {
	t.Helper()
	n := 0
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, fmt.Sprintf(`{"n":%d,`, n)) {
			t.Fatalf("line %d is %.40q", n, line)
		}
		n++
	}
	if n < least {
		t.Errorf("there are %d lines, want %d", n, least)
	}
}
