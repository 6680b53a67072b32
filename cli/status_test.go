package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/galestream/gale/api/types"
)

func TestTheLaterLinesOfAnErrorAreIndentedUnderIt(t *testing.T) {
	var got strings.Builder
	showTrouble(&got, types.Topology{Errors: []types.TaskError{{Component: "parse", Message: "first\n  second\nDiagnosis:", Count: 2}}})
	if !regexp.MustCompile(`\n  parse: first \(2 times, last .*\)\n {8}second\n {6}Diagnosis:\n$`).MatchString(got.String()) {
		t.Errorf("got\n%s", &got)
	}
}
