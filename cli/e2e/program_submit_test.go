package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/proctest"
)

func programSpec(t *testing.T, name, sha string, args []string) string {
	spec, err := json.Marshal(object{"name": name, "program": sha, "args": append([]string{}, args...)})
	check(t, err)
	return string(spec)
}

func (a caller) upload(content string) string {
	a.t.Helper()
	return a.call(201, "PUT /api/v1/blobs", content)["sha256"].(string)
}

func blobFolder(n *loopback.Node) string { return filepath.Join(n.Dir, "blobs", "v1") }

func TestProgramIsSubmittedWithCurlAsDocumented(t *testing.T) {
	t.Parallel()
	needTools(t, "bash", "curl")
	c := sharedCluster(t)
	j := c.newProgramJob()
	recipe := regexp.MustCompile("(?s)```sh\n(api=.*?)```").FindStringSubmatch(contents(repo + "/docs/concepts.md"))[1]
	recipe = strings.NewReplacer("127.0.0.1:7700", c.Nodes[1].Addr(), "gale token", "./gale token", "./words", c.program(),
		"args: ['$PWD/README.md', ", "name: "+j.name+", args: [line, -count, '20', -dir, ").Replace(recipe)
	wantText(t, c.knowing(secret).with("no_proxy=127.0.0.1").startProgram("bash", "-euc", recipe).exits(0).stdout(), j.name)
	j.awaitStatus(types.Finished)
	wantNumbers(t, c.path("counts"), 20)
}

func goEnv(t *testing.T, name string) string {
	return strings.TrimSpace(proctest.Go(t, "", "env", name))
}

func needTools(t *testing.T, tools ...string) {
	t.Helper()
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil && os.Getenv("CI") != "" {
			t.Fatal(err)
		} else if err != nil {
			t.Skip("this needs " + tool)
		}
	}
}

func TestProgramsThatCannotRunAreRefusedWithTheRemedy(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	cross := exec.Command("go", "build", "-o", c.path("foreign"), "./testdata/empty")
	cross.Env = append(os.Environ(), "GOOS=freebsd", "GOARCH=arm64", "CGO_ENABLED=0")
	proctest.Output(t, cross)
	j, api := c.newProgramJob(), c.api(c.Nodes[0])
	for _, bad := range []struct {
		program, args string
		want          []string
	}{
		{c.path("foreign"), "",
			[]string{"built for freebsd/arm64", fmt.Sprintf("GOOS=%s GOARCH=%s go build", runtime.GOOS, runtime.GOARCH)}},
		{filepath.Join(goEnv(t, "GOROOT"), "bin", "gofmt"), "", []string{"not a Gale job", "job.Main", "gale new"}},
		{c.program(), "future", []string{"speaks protocol", "rebuild it"}},
		{c.program(), "", []string{"must reach job.Main", "exit status 1", "usage: program MODE"}},
		{c.program(), "invalid", []string{`bolt "sink"`, `unknown field "m"`}},
		{c.program(), "line -dir counts", []string{`bolt "out"`, `"counts" is a relative path`, "make it absolute"}},
	} {
		args := append([]string{bad.program, "--"}, strings.Fields(bad.args)...)
		wantText(t, c.fails(1, append([]string{"validate"}, args...)...), bad.want...)
		wantText(t, c.fails(1, append([]string{"submit", "--name", j.name}, args...)...), bad.want...)
	}
	for _, content := range []string{"#!/bin/sh\ntouch " + c.path("ran") + "\n", "\x7fELF\xff\x00\x93 and so on"} {
		wantText(t, api.refused(400, "POST /api/v1/topologies", programSpec(t, j.name, api.upload(content), nil)), "not a built Go program", "go build")
		check(t, os.Chmod(c.write("script", content), 0o700))
		wantText(t, c.fails(1, "submit", "script"), "not a built Go program", "go build")
	}
	if _, err := os.Stat(c.path("ran")); err == nil {
		t.Error("the script has run")
	}
	absent := programSpec(t, j.name, strings.Repeat("ab", sha256.Size), nil)
	wantText(t, api.refused(400, "POST /api/v1/topologies", absent), "upload it first")
	wantText(t, c.fails(1, "submit", c.write("absent.json", absent)), "upload it first")
	api.refused(404, "GET /api/v1/topologies/"+j.name, "")

	copied := c.write("copied", contents(c.program()))
	wantText(t, c.fails(1, "validate", copied), "chmod +x")
}

func TestProgramAndDeadLettersAreOnAMajority(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	j, first := c.newProgramJob(), c.Nodes[0]
	// A node with a file in place of its folder votes, but cannot store.
	block := func(n *loopback.Node) {
		check(t, os.RemoveAll(blobFolder(n)))
		check(t, os.MkdirAll(filepath.Dir(blobFolder(n)), 0o700))
		check(t, os.WriteFile(blobFolder(n), nil, 0o600))
	}
	unblock := func(n *loopback.Node) {
		check(t, os.Remove(blobFolder(n)))
		check(t, os.Mkdir(blobFolder(n), 0o700))
	}
	block(c.Nodes[1])
	block(c.Nodes[2])
	const args = "line -rate 50 -attempts 2 -fault 7=error"
	binary := contents(c.program())
	sha := fmt.Sprintf("%x", sha256.Sum256([]byte(binary)))
	wantText(t, c.api(first).refused(503, "PUT /api/v1/blobs", binary), "could store a copy", "node-2")
	wantText(t, c.api(first).refused(503, "POST /api/v1/topologies", programSpec(t, j.name, sha, j.args(args))), "could store a copy")
	c.api(first).refused(404, "GET /api/v1/topologies/"+j.name, "")

	unblock(c.Nodes[1])
	c.api(first).call(201, "POST /api/v1/topologies", programSpec(t, j.name, sha, j.args(args)))
	if contents(filepath.Join(blobFolder(c.Nodes[1]), sha)) != binary {
		t.Error("the submit has succeeded with one copy of the program")
	}
	unblock(c.Nodes[2])
	running := j.await("a dead letter", func(s types.Topology) bool { return s.Status == types.Active && s.DeadLetters == 1 })
	lost := c.Named(j.workerWith(running, "numbers").Node) // the first to have the letter

	lost.Kill()
	for pid := range lost.Workers() {
		c.signalWorker(pid, syscall.SIGKILL)
	}
	eventually(t, "its workers to exit", func() bool { return len(lost.Workers()) == 0 })
	check(t, os.RemoveAll(lost.Dir))
	check(t, lost.Start())
	c.ready()
	if letters := c.api(lost).call(200, "GET /api/v1/topologies/"+j.name+"/dead-letters", ""); !strings.Contains(fmt.Sprint(letters), "cannot digest 7") {
		t.Errorf("the letters are %v", letters)
	}
	j.fix()
	c.ok("dead-letters", j.name, "--replay")
	j.await("the replay", func(s types.Topology) bool { return s.DeadLetters == 0 })
	c.ok("kill", j.name)
	j.wantNoGap()
}
