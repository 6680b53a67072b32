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
	for _, test := range []struct {
		line string
		want []string
	}{
		{"sta", []string{"state", "status"}},
		{"kill -w 3 " + namePrefix(t), []string{j.name}},
		{"drain ", []string{"node-1", "node-2", "node-3"}},
		{"tap " + j.name + " ", []string{"numbers", "out"}},
		{"state get " + j.name + " ", []string{"out"}},
		{"logs " + j.name + " --component n", []string{"numbers"}},
	} {
		got := strings.Fields(c.startProgram("bash", append([]string{"-c", tab, "bash"}, strings.Split(test.line, " ")...)...).exits(0).stdout())
		slices.Sort(got)
		if !slices.Equal(got, test.want) {
			t.Errorf("%q completes to %q, want %q", test.line, got, test.want)
		}
	}
	if out := c.with("GALE_TOKEN=wrong").start("__complete", "status", "").exits(0); out.stdout()+out.stderr() != "" {
		t.Errorf("a refused call shows in %v", out)
	}
	wantText(t, c.fails(2, "completion", "csh"), "bash, zsh or fish")
}
