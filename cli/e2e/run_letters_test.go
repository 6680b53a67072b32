package e2e

import (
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
