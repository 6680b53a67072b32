package child

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// The fields of /proc/PID/stat, counted from the one after the name. The times are those of the process
// and of the children that it has waited for, in hundredths of a second.
const (
	groupField                = 2
	firstTimeField, timeCount = 11, 4
)

func groupCPU(group int) (total time.Duration) {
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, file := range files {
		stat, _ := os.ReadFile(file) // a process that has ended has no fields
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) < firstTimeField+timeCount || fields[groupField] != strconv.Itoa(group) {
			continue
		}
		for _, field := range fields[firstTimeField:][:timeCount] {
			hundredths, _ := strconv.ParseInt(field, 10, 64)
			total += time.Duration(hundredths) * 10 * time.Millisecond
		}
	}
	return total
}
