package workerproc

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/internal/workerdir"
)

const childVariable = "LOG_TEST_DIR"

// Rotation replaces standard output and error, so it is tested in a process of its own.
func TestMain(m *testing.M) {
	if dir := os.Getenv(childVariable); dir != "" {
		overflowLog(dir)
	}
	m.Run()
}

func overflowLog(dir string) {
	fmt.Print("before", strings.Repeat(".", workerdir.LogLimit))
	go tendLog(context.Background(), dir, slog.Default())
	rotated := func(f *os.File) bool {
		info, err := f.Stat()
		return err == nil && info.Size() < workerdir.LogLimit
	}
	for deadline := time.Now().Add(time.Minute); (!rotated(os.Stdout) || !rotated(os.Stderr)) && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	fmt.Println("after")
	panic("and a crash")
}

func TestLogRotatesWithAllThatTheProcessPrints(t *testing.T) {
	dir := t.TempDir()
	path := workerdir.Log(dir)
	for age := 1; age <= workerdir.OldLogs; age++ {
		if err := os.WriteFile(fmt.Sprint(path, ".", age), fmt.Append(nil, "was ", age), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	log, err := workerdir.OpenLog(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	child := exec.Command(os.Args[0])
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), childVariable+"="+dir), log, log
	if err := child.Run(); err == nil {
		t.Fatal("the child did not crash")
	}
	want := map[string]string{"": "after\npanic: and a crash", ".1": "before...", ".2": "was 1", ".3": "was 2"}
	for suffix, start := range want {
		if text, err := os.ReadFile(path + suffix); !strings.HasPrefix(string(text), start) {
			t.Errorf("worker.log%s starts with %.40q, not %q (error %v)", suffix, text, start, err)
		}
	}
	if files, _ := filepath.Glob(path + "*"); len(files) != len(want) {
		t.Errorf("the files are %v", files)
	}
}
