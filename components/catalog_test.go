package components_test

import (
	"os"
	"testing"

	"github.com/galestream/gale/components"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology/specfile"
)

func TestTheExampleLoadsAndFindsItsBooks(t *testing.T) {
	data, err := os.ReadFile("../examples/wordcount.yaml")
	if err != nil {
		t.Fatal(err)
	}
	file, err := specfile.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	if err := components.Catalog().ResolvePaths(file, "../examples"); err != nil {
		t.Fatal(err)
	}
	top, err := components.Catalog().Load(file.Spec)
	if err != nil {
		t.Fatal(err)
	}
	spout, err := jobtest.UseSpout(top.Code.Spouts["lines"])
	if err != nil {
		t.Fatal(err)
	}
	defer spout.Close()
	if lines, err := spout.Drain(); err != nil || len(lines) == 0 {
		t.Errorf("read %d lines, %v", len(lines), err)
	}
}
