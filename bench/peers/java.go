package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/subprocess"
)

const (
	sources = "bench/peers"
	// defaultHeap, in MiB, is what a JVM gets unless its memory is being measured.
	defaultHeap = 2048
)

func (b *bench) built(engine, suffix string) string {
	return filepath.Join(b.bin, "peer-jobs", engine+suffix)
}

// buildPeers leaves out Storm if its libraries cannot be downloaded.
func (b *bench) buildPeers(ctx context.Context) error {
	for _, engine := range []string{flink, storm} {
		if !slices.Contains(b.engines, engine) || b.upToDate(engine) {
			continue
		}
		rig.Logf("building the job for %s", engine)
		err := runTool(ctx, "mvn", "--batch-mode", "--quiet", "--file", filepath.Join(sources, engine, "pom.xml"),
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath", "-Dmdep.outputFile="+b.built(engine, ".classpath"))
		if err != nil && engine == storm && ctx.Err() == nil {
			fmt.Println("Storm cannot be downloaded, so its rows are left out:", err)
			b.engines = slices.DeleteFunc(b.engines, func(e string) bool { return e == storm })
			continue
		} else if err != nil {
			return err
		}
		if err := b.compile(ctx, engine); err != nil {
			return err
		}
	}
	return nil
}

func javaSources(engine string) []string {
	own, _ := filepath.Glob(filepath.Join(sources, engine, "*.java")) // the pattern is valid
	return append(own, filepath.Join(sources, "Work.java"))
}

func (b *bench) upToDate(engine string) bool {
	jar, err := os.Stat(b.built(engine, ".jar"))
	return err == nil && !slices.ContainsFunc(append(javaSources(engine), filepath.Join(sources, engine, "pom.xml")), func(path string) bool {
		source, err := os.Stat(path)
		return err != nil || source.ModTime().After(jar.ModTime())
	})
}

func (b *bench) compile(ctx context.Context, engine string) error {
	libraries, err := os.ReadFile(b.built(engine, ".classpath"))
	if err != nil {
		return err
	}
	classes := b.built(engine, "")
	err = runTool(ctx, "javac", append([]string{"-proc:none", "-cp", string(libraries), "-d", classes}, javaSources(engine)...)...)
	if err != nil {
		return err
	}
	return runTool(ctx, "jar", "--create", "--file", b.built(engine, ".jar"), "-C", classes, ".")
}

// jvm is a peer's main process. Its group holds any workers too.
type jvm struct {
	*subprocess.Process
	dir string
}

func (b *bench) javaCommand(j job, dir, class string) (*exec.Cmd, error) {
	libraries, err := os.ReadFile(b.built(j.engine, ".classpath"))
	if err != nil {
		return nil, err
	}
	conf, err := filepath.Abs(filepath.Join(sources, j.engine))
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	if err := os.Symlink(conf, filepath.Join(dir, "log4j2")); err != nil { // where Storm looks for worker.xml
		return nil, err
	}
	hosts := filepath.Join(dir, "hosts")
	args := []string{
		"-XX:+UseParallelGC", fmt.Sprintf("-Xms%dm", cmp.Or(j.heap, defaultHeap)), fmt.Sprintf("-Xmx%dm", cmp.Or(j.heap, defaultHeap)), "-XX:MaxDirectMemorySize=1g",
		"-XX:+ExitOnOutOfMemoryError", "-cp", b.built(j.engine, ".jar") + ":" + conf + ":" + string(libraries),
	}
	for name, value := range map[string]any{
		"dir": dir, "java.io.tmpdir": dir, "jdk.net.hosts.file": hosts, "storm.home": dir, "storm.jar": b.built(j.engine, ".jar"),
		"text": b.Text, "workers": j.workers, "spouts": j.spouts, "splits": j.splits, "counts": j.counts,
		"passes": j.passes, "rate": j.rate, "state": j.checkpoints(), "batch": j.batch, "pending": j.pending,
	} {
		args = append(args, fmt.Sprintf("-D%s=%v", name, value))
	}
	cmd := exec.Command("java", append(args, class)...)
	// Like Gale's nodes it has a session of its own, since the kernel may share out the CPU by session.
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Setsid: true}
	// Without JAVA_HOME, Storm's workers run on the same java as the rest.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "JAVA_HOME=") })
	cmd.Env = append(cmd.Env, "STORM_CONF_DIR="+conf, "STORM_EXT_CLASSPATH="+string(libraries))
	return cmd, os.WriteFile(hosts, []byte("127.0.0.1 localhost "+host+"\n"), 0o600)
}

func (b *bench) startJava(j job, dir string) (engine, error) {
	cmd, err := b.javaCommand(j, dir, "WordCount")
	if err != nil {
		return nil, err
	}
	// The JVM ends, with its children, if its standard input closes.
	p, err := subprocess.Start(cmd, filepath.Join(dir, "log"))
	return &jvm{p, dir}, err
}

func (v *jvm) metrics(context.Context) (metrics, error) {
	running := v.Running()
	log, _ := os.ReadFile(filepath.Join(v.dir, "log")) // it only explains a failure
	if !running {
		return nil, fmt.Errorf("the JVM has ended: %s", bytes.TrimSpace(rig.Tail(log)))
	}
	// Storm would start a worker again, with metrics of its own.
	if bytes.Contains(log, []byte("main process has exited")) {
		log, _ = os.ReadFile(filepath.Join(v.dir, "workers.log")) // the exit is the error
		return nil, fmt.Errorf("a worker has ended: %s", bytes.TrimSpace(rig.Tail(log)))
	}
	sums := metrics{}
	return sums, eachLine(v.dir, "*.metrics", func(line string) error {
		var name string
		var n float64
		_, err := fmt.Sscan(line, &name, &n)
		sums[name] += n
		return err
	})
}

func (v *jvm) stop() {
	_ = syscall.Kill(-v.Pid, syscall.SIGKILL) // it fails only if they have all gone
	<-v.Exited
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	for len(processes()) > 0 {
		if !backoff.Sleep(ctx, 20*time.Millisecond) {
			return
		}
	}
}

// eachLine visits the whole lines of some files, which may still be growing.
func eachLine(dir, pattern string, visit func(string) error) error {
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil {
		return err
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		for line := range strings.Lines(string(data[:bytes.LastIndexByte(data, '\n')+1])) {
			if err := visit(line); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return nil
}
