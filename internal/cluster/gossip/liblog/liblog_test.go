package liblog

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRepeatsAreCountedNotLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		w := Writer(slog.New(slog.NewTextHandler(&out, nil)))
		for port := range 5 {
			_, _ = fmt.Fprintf(w, "[ERROR] raft: no heartbeat: peer=%d\n", port)
		}
		_, _ = fmt.Fprintln(w, "[DEBUG] memberlist: chatter")
		_, _ = fmt.Fprintln(w, "[WARN]  raft: stepping down")
		time.Sleep(quietPeriod)
		_, _ = fmt.Fprintln(w, "[ERROR] raft: no heartbeat: peer=9")

		want := []string{
			`level=WARN msg="raft: no heartbeat: peer=0"`,
			`level=INFO msg="raft: stepping down"`,
			`level=WARN msg="raft: no heartbeat: peer=9" similar_dropped=4`,
		}
		got := strings.Split(strings.TrimSpace(out.String()), "\n")
		for i, line := range got {
			if len(got) != len(want) || !strings.HasSuffix(line, want[i]) {
				t.Fatalf("logged:\n%s", &out)
			}
		}
	})
}
