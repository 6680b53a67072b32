package subprocess

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

func TestAChildEndsWithItsInputOrIsKilled(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	for _, closeInput := range []bool{true, false, true} {
		p, err := Start(exec.Command("sh", "-c", "read -r line; echo ended"), log)
		if err != nil || !p.Running() {
			t.Fatalf("it is not running: %v", err)
		}
		var grace time.Duration
		if closeInput {
			grace = time.Minute
			p.Stdin.Close()
		}
		p.KillAfter(grace)
		if p.Running() {
			t.Error("it is still running")
		}
	}
	if text, err := os.ReadFile(log); string(text) != "ended\nended\n" {
		t.Errorf("the log has %q: %v", text, err)
	}
}
