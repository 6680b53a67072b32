// Package program inspects a user's built Go job.
package program

import (
	"bytes"
	"context"
	"debug/buildinfo"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology"
)

// Module is the path of the module that every job is built with.
const Module = "github.com/galestream/gale"

const (
	maxDescription = 4 << 20
	maxOutput      = 2 << 10
)

// InvalidError is an error that is the program's fault.
type InvalidError struct{ error }

func invalidf(format string, args ...any) error { return InvalidError{fmt.Errorf(format, args...)} }

// IsGo reports whether a file is a Go executable, for any platform.
func IsGo(path string) bool {
	_, err := buildinfo.ReadFile(path)
	return err == nil
}

// Check says, without running it, why a file is not a Gale job for this machine.
func Check(path string) error {
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return invalidf("this is not a built Go program; build your job with `go build`, or write a YAML spec")
	}
	if info.Main.Path != Module && !slices.ContainsFunc(info.Deps, func(m *debug.Module) bool { return m.Path == Module }) {
		return invalidf("this Go program is not a Gale job; its main function must call job.Main (`gale new` writes an example)")
	}
	built := map[string]string{}
	for _, s := range info.Settings {
		built[s.Key] = s.Value
	}
	if built["GOOS"] != runtime.GOOS || built["GOARCH"] != runtime.GOARCH {
		return invalidf("this program is built for %s/%s, but is to run on %s/%s; build it with `GOOS=%[3]s GOARCH=%[4]s go build`",
			built["GOOS"], built["GOARCH"], runtime.GOOS, runtime.GOARCH)
	}
	return nil
}

// Describe checks a program, and runs it in dir to get its validated spec.
func Describe(ctx context.Context, path string, args []string, dir string) (*topology.Spec, error) {
	if err := Check(path); err != nil {
		return nil, err
	}
	answer, outcome, err := runDescribe(ctx, path, args, dir)
	if err != nil {
		return nil, err
	}
	var version struct{ Protocol int }
	var d control.Description
	switch {
	case json.Unmarshal(answer, &version) != nil:
		return nil, invalidf("the program did not describe a topology; its main function must reach job.Main with the arguments %q. %s", args, outcome)
	case version.Protocol != control.Protocol:
		return nil, invalidf("the program speaks protocol %d, and this gale %d; rebuild it with this version of Gale", version.Protocol, control.Protocol)
	case json.Unmarshal(answer, &d) != nil || d.Spec == nil && d.Error == "":
		return nil, invalidf("the program's description of its topology is malformed; rebuild it with this version of Gale")
	case d.Error != "":
		return nil, invalidf("the program's topology is not valid: %s", d.Error)
	}
	if err := d.Spec.Validate(); err != nil {
		return nil, invalidf("the program's topology is not valid: %w", err)
	}
	return d.Spec, nil
}

// runDescribe runs the program. It returns what that wrote to its pipe, and a sentence that says how it ended.
func runDescribe(parent context.Context, path string, args []string, dir string) (answer []byte, outcome string, err error) {
	ctx, cancel := context.WithTimeout(parent, control.DescribeLimit)
	defer cancel()
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, "", err
	}
	defer reader.Close()
	output := new(headBuffer)
	cmd, err := start(ctx, path, args, dir, writer, output)
	writer.Close()
	if err != nil {
		return nil, "", CannotStart(err)
	}
	deadline, _ := ctx.Deadline()
	_ = reader.SetReadDeadline(deadline) // pipes support deadlines
	var raw json.RawMessage
	_ = json.NewDecoder(io.LimitReader(reader, maxDescription)).Decode(&raw) // after an error raw is nil, which Describe reports
	if raw != nil {
		cancel()
	}
	_ = cmd.Wait() // ProcessState has the details
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	outcome = "It ended with " + cmd.ProcessState.String()
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		outcome = fmt.Sprintf("It was stopped after %v", control.DescribeLimit)
	}
	if text := strings.TrimSpace(strings.ToValidUTF8(output.text.String(), "")); text != "" {
		outcome += ", and printed: " + text
	}
	return raw, outcome, parent.Err()
}

// CannotStart adds the likely fix to an error from starting a program.
func CannotStart(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return invalidf("the program cannot be started; it needs `chmod +x`, and a disk that is not mounted noexec: %w", err)
	}
	return invalidf("the program cannot be started; build it with CGO_ENABLED=0 if it needs libraries that are not here: %w", err)
}

func start(ctx context.Context, path string, args []string, dir string, pipe *os.File, output io.Writer) (*exec.Cmd, error) {
	for {
		cmd := exec.CommandContext(ctx, path, args...)
		cmd.Dir, cmd.Env, cmd.ExtraFiles = dir, control.Environment(control.DescribeRole), []*os.File{pipe}
		cmd.Stdout, cmd.Stderr, cmd.WaitDelay = output, output, time.Second
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		// A child forked while the file was being written keeps it open until its own exec.
		if err := cmd.Start(); !errors.Is(err, syscall.ETXTBSY) || !backoff.Sleep(ctx, 10*time.Millisecond) {
			return cmd, err
		}
	}
}

// headBuffer keeps the start of what is written to it.
type headBuffer struct{ text bytes.Buffer }

func (h *headBuffer) Write(p []byte) (int, error) {
	h.text.Write(p[:min(len(p), maxOutput-h.text.Len())])
	return len(p), nil
}
