package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/galestream/gale/components"
	"github.com/galestream/gale/topology/specfile"
)

func TestTheReferencePageIsWholeAndUpToDate(t *testing.T) {
	manuals := components.Catalog().Manuals()
	for _, m := range manuals {
		if m.About == "" {
			t.Errorf("the %s %s has no About", m.Type, m.Kind)
		}
		for _, s := range m.Settings {
			if s.Doc == "" {
				t.Errorf("%s of the %s %s has no doc tag", s.Key, m.Type, m.Kind)
			}
		}
	}
	var want strings.Builder
	printReference(&want, manuals)
	if page, err := os.ReadFile("../docs/components.md"); string(page) != want.String() {
		t.Errorf("docs/components.md is out of date (%v); run `make docs`", err)
	}
}

func TestEverySpecInTheManualLoads(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	block, whole, loaded := regexp.MustCompile("(?s)```yaml\n(.*?)```"), regexp.MustCompile("(?ms)^name:.*^spouts:.*type:"), 0
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range block.FindAllSubmatch(text, -1) {
			if !whole.Match(match[1]) || strings.Contains(string(match[1]), "className") {
				continue
			}
			file, err := specfile.Parse(match[1])
			if err == nil {
				err = components.Catalog().ResolvePaths(file, t.TempDir())
			}
			if err == nil {
				_, err = components.Catalog().Load(file.Spec)
			}
			loaded++
			if err != nil {
				t.Errorf("%s: %v, in\n%s", page, err, match[1])
			}
		}
	}
	if loaded < 5 {
		t.Errorf("only %d specs were found", loaded)
	}
}
