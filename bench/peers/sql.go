package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/bench/internal/workload"
)

// sqlJVM runs Flink SQL jobs one after another. It is flink/Sql.java.
type sqlJVM struct {
	cmd     *exec.Cmd
	scripts io.Writer
	replies *bufio.Reader
	// dir is where the jobs' paths start.
	dir string
	// settings follow those of jobs/settings.sql.
	settings string
	warm     map[string]bool
}

func (b *bench) startSQL(heap int, settings string) (*sqlJVM, error) {
	for _, name := range []string{"json/0", "json/1", "csv/0", "log/0", "keys/0"} {
		if err := workload.WriteLines(filepath.Join(b.Dir, "empty", name), func(func(string) bool) {}); err != nil {
			return nil, err
		}
	}
	own, err := os.MkdirTemp(b.Dir, "flink-")
	if err != nil {
		return nil, err
	}
	cmd, err := b.javaCommand(job{engine: flink, heap: heap}, own, "Sql")
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(b.Dir, "flink.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Dir, cmd.Stderr = b.Dir, log
	scripts, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &sqlJVM{cmd, scripts, bufio.NewReader(replies), b.Dir, settings, map[string]bool{}}, cmd.Start()
}

// warmUp runs a job, unless this JVM has run it before.
func (v *sqlJVM) warmUp(ctx context.Context, name string) error {
	if v.warm[name] {
		return nil
	}
	v.warm[name] = true
	_, err := v.execute(ctx, v.script(name))
	return err
}

func (v *sqlJVM) script(name string) string {
	return jobFile("settings.sql") + v.settings + jobFile(name+".sql")
}

// run returns a job's cost, less that of the same job on empty files, which is for planning it and starting a cluster.
func (v *sqlJVM) run(ctx context.Context, name string) (rig.Cost, error) {
	script := v.script(name)
	empty, err := v.execute(ctx, strings.ReplaceAll(script, "'in/", "'empty/"))
	if err != nil {
		return empty, err
	}
	c, err := v.execute(ctx, script)
	c.Wall -= empty.Wall
	c.CPU -= empty.CPU
	return c, err
}

func (v *sqlJVM) execute(ctx context.Context, script string) (rig.Cost, error) {
	path := filepath.Join(v.dir, "job.sql")
	if err := os.WriteFile(path, []byte(script), 0o600); err != nil {
		return rig.Cost{}, err
	}
	return rig.Measure(ctx, []int{v.cmd.Process.Pid}, func(ctx context.Context, _ func(int)) error {
		defer context.AfterFunc(ctx, v.kill)()
		_, _ = fmt.Fprintln(v.scripts, path) // if it has ended, there is no reply
		if reply, _ := v.replies.ReadString('\n'); reply != "done\n" {
			log, _ := os.ReadFile(filepath.Join(v.dir, "flink.log")) // it only explains a failure
			return fmt.Errorf("the JVM has ended: %s%s", reply, rig.Tail(log))
		}
		return nil
	})
}

func (v *sqlJVM) kill() { _ = v.cmd.Process.Kill() } // it fails only if the process has gone

func (v *sqlJVM) stop() {
	v.kill()
	_ = v.cmd.Wait() // it was killed
}
