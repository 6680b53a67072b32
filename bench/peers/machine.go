package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/galestream/gale/bench/internal/rig"
)

const (
	// outerNetwork names the variable that holds the network namespace that the command has left.
	outerNetwork = "GALE_PEERS_OUTER_NETWORK"
	// tlsHost is an address on the loopback device that Gale does not treat as loopback.
	tlsHost = "192.0.2.1"
)

func networkOf(process string) string {
	name, _ := os.Readlink(filepath.Join(process, "ns/net")) // it fails for a process that has gone, or is another user's
	return name
}

func isolated() bool {
	outer := os.Getenv(outerNetwork)
	return outer != "" && outer != networkOf("/proc/self")
}

// isolate runs the command again, as the same process, in a network that has only a loopback device. Storm and
// its ZooKeeper cannot be told to listen on one address. It returns only on failure.
func isolate(extra ...string) error {
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return fmt.Errorf("the comparison needs Linux's network namespaces: %w", err)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.Setenv(outerNetwork, networkOf("/proc/self")); err != nil {
		return err
	}
	return syscall.Exec(unshare, slices.Concat([]string{unshare, "--map-root-user", "--net", self}, os.Args[1:], extra), os.Environ())
}

func setUpNetwork(ctx context.Context) error {
	if err := runTool(ctx, "ip", "link", "set", "lo", "up"); err != nil {
		return err
	}
	return runTool(ctx, "ip", "address", "add", tlsHost+"/32", "dev", "lo")
}

func runTool(ctx context.Context, name string, args ...string) error {
	if out, err := exec.CommandContext(ctx, name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, rig.Tail(out))
	}
	return nil
}

// processes lists the folders in /proc of the engine that is running: all in this network but the harness.
func processes() []string {
	all, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	self := "/proc/" + strconv.Itoa(os.Getpid())
	own := networkOf(self)
	return slices.DeleteFunc(all, func(p string) bool { return p == self || networkOf(p) != own })
}

// sumOver adds up a metric that is in one file of each of the engine's processes.
func sumOver(file string, metric func(text string) (float64, error)) (sum float64, err error) {
	for _, process := range processes() {
		data, err := os.ReadFile(filepath.Join(process, file))
		if err != nil && networkOf(process) == "" {
			continue
		} else if err != nil {
			return 0, err
		}
		n, err := metric(string(data))
		if err != nil {
			return 0, fmt.Errorf("%s/%s: %w", process, file, err)
		}
		sum += n
	}
	return sum, nil
}

func cpuSeconds() (float64, error) { return sumOver("stat", rig.CPUSeconds) }

// pssMebibytes counts a page that several processes share only once.
func pssMebibytes() (float64, error) {
	return sumOver("smaps_rollup", func(text string) (kibibytes float64, err error) {
		_, rest, _ := strings.Cut(text, "\nPss:")
		_, err = fmt.Sscan(rest, &kibibytes)
		return kibibytes / 1024, err
	})
}
