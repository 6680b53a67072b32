package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestALocalRunFilesItsDeadLettersAndExits3(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	input := sh.write("in.jsonl", "{\"n\":0}\nbad\n")
	spec := sh.write("job.yaml", "name: local"+fileSpec("exactly-once", "path: in.jsonl, format: jsonl"))
	wantLetter := func(raw, dir string, flags ...string) {
		t.Helper()
		printed := sh.start(append([]string{"run", spec, "--state-dir", "state"}, flags...)...).exits(3).stderr()
		_, path, _ := strings.Cut(strings.TrimSpace(printed), "1 dead letter is in ")
		wantText(t, path, "/"+dir+"/dead-letters-local-")
		wantText(t, contents(path), `"values":{"raw":"`+raw+`"}`, `"rejected":true`)
	}
	wantLetter("bad", "state")
	sh.ok("run", spec, "--state-dir", "state")
	appendToFile(t, input, "worse\n{\"n\":1}\n")
	wantLetter("worse", "letters", "--dead-letter-dir", "letters")
	wantNumbers(t, sh.path("numbers"), 2)
}

func TestARunDoesNotReadTheLastOnesDeadLetters(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("in.jsonl", "{\"n\":0}\nbad\n")
	spec := sh.write("job.yaml", "name: local"+fileSpec("exactly-once", `path: "*.jsonl", format: jsonl`))
	for range 2 {
		check(t, os.RemoveAll(sh.path("numbers")))
		sh.start("run", spec).exits(3)
		if got := records[object](t, sh.path("numbers")); len(got) != 1 {
			t.Fatalf("the output is %v", got)
		}
	}
}
