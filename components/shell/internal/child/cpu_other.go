//go:build !linux

package child

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

func groupCPU(group int) (total time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	table, _ := exec.CommandContext(ctx, "/bin/ps", "-A", "-o", "pgid=", "-o", "time=").Output() // without it, silence alone decides
	for line := range strings.Lines(string(table)) {
		var pgid int
		var minutes, seconds float64
		if _, err := fmt.Sscanf(line, "%d %f:%f", &pgid, &minutes, &seconds); err == nil && pgid == group {
			total += time.Duration((60*minutes + seconds) * float64(time.Second))
		}
	}
	return total
}
