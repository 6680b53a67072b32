package e2e

import (
	"slices"
	"strings"
	"testing"
)

func TestBashCompletesNamesFromTheCluster(t *testing.T) {
	t.Parallel()
	needTools(t, "bash")
	c := sharedCluster(t)
	j := c.submit(endless(1))
	// As Bash does on a Tab, this finds the function that is registered for gale, and calls it.
	const tab = `PATH=$PWD:$PATH; eval "$(gale completion bash)"; COMP_WORDS=(gale "$@") COMP_CWORD=$#
		registered=$(complete -p gale); registered=${registered#*-F }; "${registered%% *}"; echo "${COMPREPLY[*]}"`
	for line, want := range map[string][]string{
		"sta":                               {"state", "status"},
		"kill -w 3 " + namePrefix(t):        {j.name},
		"drain ":                            {"node-1", "node-2", "node-3"},
		"tap " + j.name + " ":               {"numbers", "out"},
		"state get " + j.name + " ":         {"out"},
		"logs " + j.name + " --component n": {"numbers"},
	} {
		got := strings.Fields(c.startProgram("bash", append([]string{"-c", tab, "bash"}, strings.Split(line, " ")...)...).exits(0).stdout())
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
	if out := c.with("GALE_TOKEN=wrong").start("__complete", "status", "").exits(0); out.stdout()+out.stderr() != "" {
		t.Errorf("a refused call shows in %v", out)
	}
	wantText(t, c.fails(2, "completion", "csh"), "bash, zsh or fish")
}
