package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/galestream/gale/internal/proctest"
)

// TestProgramTutorial types the tutorial's commands, and makes its two edits.
func TestProgramTutorial(t *testing.T) {
	t.Parallel()
	needTools(t, "bash")
	sh := newShell(t)
	// With the checkout, Go's caches and the flags of this test, the library is already compiled.
	checkout, err := filepath.Abs(repo)
	check(t, err)
	flags := strings.Join(append(proctest.BuildFlags(), "-vet=off"), " ")
	sh = sh.with("PATH="+sh.path("")+":"+os.Getenv("PATH"), "GOFLAGS="+flags, "CHECKOUT="+checkout)
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOENV"} {
		sh = sh.with(name + "=" + goEnv(t, name))
	}
	var printed, cd string
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(contents(repo+"/docs/tutorial.md"), -1) {
		switch language, text, source := block[1], block[2], contents(sh.path("words/main.go")); {
		case text == "gale dev\n":
			startDev(sh, "--port", "0")
		case language == "sh":
			text = strings.Replace(text, "gale new words", `gale new words --sdk "$CHECKOUT"`, 1)
			// Some of these compile, on cores that they share with several clusters.
			printed += sh.startProgram("bash", "-euc", cd+text).exitsWithin(4*waitLimit, 0).stdout()
			cd = "cd words\n"
		case strings.HasPrefix(text, "package main"):
			sh.write("words/cluster_test.go", text)
		case strings.HasPrefix(text, "func main"):
			source = strings.Replace(source, "import (", "import (\n\"os\"\n\"github.com/galestream/gale/components/file\"", 1)
			sh.write("words/main.go", regexp.MustCompile(`func main\(\).*\n`).ReplaceAllLiteralString(source, text))
		default:
			for line := range strings.Lines(text) {
				wantText(t, source, line)
			}
		}
	}
	wantLines(t, printed, "wind 2", "PASS", "words is valid: .*", "words finished: 3 emitted, 3 acked, 0 failed",
		`\{"word":"the","count":\d+\}`, "rebalanced words", "split 4 4 .*", "killed words")
}
