package e2e

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
)

// commandLines returns those of the live processes, by pid. Linux may have no ps, and macOS has no /proc.
func commandLines() map[int]string {
	lines := map[int]string{}
	if runtime.GOOS != "linux" {
		for line := range strings.Lines(ps("-axww", "-o", "pid=,command=")) {
			number, command, _ := strings.Cut(strings.TrimSpace(line), " ")
			if pid, err := strconv.Atoi(number); err == nil {
				lines[pid] = strings.TrimSpace(command)
			}
		}
		return lines
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		panic(err)
	}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			lines[pid] = procFile(pid, "cmdline")
		}
	}
	return lines
}

// environmentOf returns a process's variables, with spaces between them.
func environmentOf(pid int) string {
	if runtime.GOOS != "linux" {
		return ps("-Eww", "-o", "command=", "-p", strconv.Itoa(pid))
	}
	return procFile(pid, "environ")
}

func procFile(pid int, name string) string {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name) // the process may have just ended
	return strings.ReplaceAll(string(data), "\x00", " ")
}

func ps(args ...string) string {
	out, err := exec.Command("ps", args...).Output()
	if err != nil {
		panic(err)
	}
	return string(out)
}
