package file_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// withoutRoot reports whether the test is to go on. Since root can read anything, it runs the test in a child process
// instead, as another user.
func withoutRoot(t *testing.T) bool {
	const nobody = 65534
	switch {
	case os.Geteuid() != 0:
		return true
	case os.Getenv(childDirVariable) != "":
		check(t, syscall.Seteuid(nobody))
		t.Cleanup(func() { check(t, syscall.Seteuid(0)) })
		t.Setenv("TMPDIR", "/tmp")
		return true
	}
	t.Parallel()
	if output, err := child(t, "unused").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

func TestAPatternSkipsNothingThatItCannotRead(t *testing.T) {
	if !withoutRoot(t) {
		return
	}
	chmod := func(mode os.FileMode) func(string) (func() error, error) {
		return func(path string) (func() error, error) {
			return func() error { return os.Chmod(path, 0o755) }, os.Chmod(path, mode)
		}
	}
	replace := func(create func(path string) error) func(string) (func() error, error) {
		return func(path string) (func() error, error) {
			aside := t.TempDir() + "/aside"
			undo := func() error { return errors.Join(os.Remove(path), os.Rename(aside, path)) }
			return undo, errors.Join(os.Rename(path, aside), create(path))
		}
	}
	brokenLink := replace(func(path string) error { return os.Symlink("gone", path) })
	loop := replace(func(path string) error { return os.Symlink(path, path) })
	pipe := replace(func(path string) error { return syscall.Mkfifo(path, 0o644) })
	for _, c := range []struct {
		pattern, path string
		spoil         func(path string) (undo func() error, err error)
		want          string
	}{
		{"*/in/*.log", "b", chmod(0), "b: permission denied"},
		{"*/in/*.log", "b/in", chmod(0o311), "b/in: permission denied"},
		{"*/in/*.log", "b/in", chmod(0o644), "b/in/x.log: permission denied"},
		{"*/*/x.log", "b/in", chmod(0), "b/in: permission denied"},
		{"*/in/x.log", "b/in/x.log", chmod(0), "b/in/x.log: permission denied"},
		{"*/in/*.log", "b", brokenLink, "b: it is a link to something that is missing"},
		{"*/in/*.log", "b/in", brokenLink, "b/in: it is a link to something that is missing"},
		{"*/in/*.log", "b/in/x.log", brokenLink, "b/in/x.log: it is a link to something that is missing"},
		{"*/*/*.log", "b", loop, "b: too many levels"},
		{"*/in/*.log", "b/in/x.log", pipe, "b/in/x.log is a pipe"},
	} {
		dir := t.TempDir()
		write(t, dir, "a/in/x.log", "a\n")
		write(t, dir, "b/in/x.log", "b\n")
		write(t, dir, "no folder", "")
		undo, err := c.spoil(dir + "/" + c.path)
		check(t, err)
		_, err = read(dir+"/"+c.pattern, 1)
		wantFatal(t, err, c.want)

		l := newTail(t, dir, c.pattern, file.Spout{})
		l.want(0, "a")
		if reported := fmt.Sprint(l.task.Reported()); !strings.Contains(reported, c.want) {
			t.Errorf("with follow it reported %s, want %q", reported, c.want)
		}
		check(t, undo())
		l.want(0, "b")

		// What has been read is remembered for as long as it is hidden.
		l.save()
		undo, err = c.spoil(dir + "/" + c.path)
		check(t, err)
		l.restart()
		l.want(2 * time.Hour)
		check(t, undo())
		l.append("b/in/x.log", "more\n")
		l.want(0, "more")
	}
}

func TestAWildcardDoesNotMeanTheSystemsFolders(t *testing.T) {
	if !withoutRoot(t) {
		return
	}
	dir := t.TempDir()
	write(t, dir, "a/in/x.log", "a\n")
	check(t, errors.Join(os.Mkdir(dir+"/lost+found", 0), os.Mkdir(dir+"/.Trash-0", 0), os.Symlink("me@host.1", dir+"/.#notes")))
	for _, pattern := range []string{"*/in/*.log", "*/*/x.log"} {
		_, err := read(dir+"/"+pattern, 1)
		check(t, err)
		l := newTail(t, dir, pattern, file.Spout{})
		l.want(0, "a")
		if reported := l.task.Reported(); len(reported) > 0 {
			t.Errorf("with follow it reported %v", reported)
		}
	}
	for _, pattern := range []string{"lost+found/*", ".T*/*"} {
		_, err := read(dir+"/"+pattern, 1)
		wantFatal(t, err, "permission denied")
	}
}

func TestAnUnreadableFolderIsNotFollowed(t *testing.T) {
	if !withoutRoot(t) {
		return
	}
	dir := t.TempDir() + "/locked"
	check(t, os.Mkdir(dir, 0))
	_, err := jobtest.UseSpout(file.Spout{Path: topology.Glob(dir + "/*"), Follow: true})
	wantFatal(t, err, "locked: permission denied")
}

func TestAnUnreadableFolderKeepsNoOtherFileInMind(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Symlink("gone", dir+"/broken"))
	write(t, dir, "a/x.log", "one\n")
	l := newTail(t, dir, "*/*.log", file.Spout{})
	l.want(0, "one")
	l.remove("a/x.log")
	l.want(time.Hour)
	if positions, err := l.task.SavePositions(); err != nil || strings.Contains(fmt.Sprint(positions), "x.log") {
		t.Errorf("the positions are %v, %v", positions, err)
	}
}
