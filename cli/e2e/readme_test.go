package e2e

import (
	"regexp"
	"strings"
	"testing"
)

// recipe returns the README's shell blocks from the one that starts `gale dev` to the end of its section.
func recipe(t *testing.T) (blocks []string) {
	t.Helper()
	_, section, _ := strings.Cut(contents(repo+"/README.md"), "\n## Submit a job with curl\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) != 3 || strings.Count(strings.Join(blocks, ""), "curl ") != 1 {
		t.Fatalf("want blocks that start the cluster, submit with one curl, and show the result; got %q", blocks)
	}
	return blocks
}

func TestREADMERecipe(t *testing.T) {
	t.Parallel()
	needTools(t, "bash", "curl")
	sh, blocks, text := newShell(t).with("no_proxy=127.0.0.1"), recipe(t), contents(repo+"/README.md")
	sh.write("README.md", text)
	bash := func(script string) *command {
		return sh.startProgram("bash", "-euc", strings.ReplaceAll(script, "go run .", sh.path("gale")))
	}
	addr := bash("exec " + strings.TrimSpace(blocks[0]) + " --port 0").prints(`^ready at http://(\S+) `)[1]
	if !strings.Contains(blocks[1], "127.0.0.1:7700") {
		t.Fatalf("the default address is not in %q", blocks[1])
	}
	wantText(t, bash(strings.ReplaceAll(blocks[1], "127.0.0.1:7700", addr)).exits(0).stdout(), `"name":"word-count"`)
	eventually(t, "the topology to finish", func() bool { return strings.Contains(sh.ok("list"), "finished") })
	wantLines(t, bash(blocks[2]).exits(0).stdout(), "word-count: finished, .*", `\{"word":"the","count":\d+\}`)
	wantCounts(t, highestTotals(t, sh.path("counts")), text)
}
