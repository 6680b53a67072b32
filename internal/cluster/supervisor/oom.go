package supervisor

import (
	"os"
	"strconv"
	"strings"
	"time"
)

// outOfMemory is the Cause of such an Exit.
const outOfMemory = "was killed because its machine or container ran out of memory; " +
	"lower config.state_memory, give the node more memory or fewer --slots, or look for a leak with `gale profile --kind heap`"

// oomWindow outlasts the time from a kill until a large process has ended.
const oomWindow = 5 * time.Second

// oomKills tells a kill for memory from any other, which has the same signal. The kernel only counts such kills, so a
// worker's is taken to be one if the count has just risen.
type oomKills struct {
	// explained is the count of one to two windows ago, plus the kills that have been claimed since.
	explained, sampled int
	sampledAt          time.Time
}

// sample is to be called at least once in a window.
func (o *oomKills) sample(now time.Time, count func() int) {
	if now.Sub(o.sampledAt) < oomWindow {
		return
	}
	current := count()
	if o.sampledAt.IsZero() {
		o.sampled = current
	}
	o.explained = max(o.explained, o.sampled)
	o.sampled, o.sampledAt = current, now
}

// claim reports whether a worker that has just been killed was killed for memory.
func (o *oomKills) claim(count int) bool {
	if o.sampledAt.IsZero() || count <= o.explained {
		return false
	}
	o.explained++
	return true
}

// countOOMKills returns how many processes Linux has killed for memory, in any cgroup. Elsewhere it returns 0.
func countOOMKills() int {
	stats, _ := os.ReadFile("/proc/vmstat")
	_, rest, _ := strings.Cut(string(stats), "\noom_kill ")
	number, _, _ := strings.Cut(rest, "\n")
	count, _ := strconv.Atoi(number)
	return count
}
