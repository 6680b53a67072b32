//go:build linux

package main

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/bench/internal/workload"
	"github.com/galestream/gale/internal/proctest"
)

func TestGaleGivesTheExpectedRowsAndOthersFailTheRun(t *testing.T) {
	b := &bench{Run: rig.Run{Rounds: 1, Dir: t.TempDir()}, gale: proctest.Build(t, "github.com/galestream/gale"), jobs: regexp.MustCompile("")}
	shape := workload.Shape{Events: 8000, Keys: 300, Rate: 200, Skew: 1.1, Seed: 1}
	if err := b.race(t.Context(), shape, allJobs, []runner{b.local("")}); err != nil {
		t.Fatal(err)
	}
	wrong := runner{name: "a longer gap", run: func(ctx context.Context, job string) (rig.Cost, error) {
		c, err := rig.RunLocal(ctx, b.gale, b.Dir, strings.Replace(jobFile(job+".yaml"), "gap: 3s", "gap: 4s", 1))
		if err != nil {
			t.Error(err)
		}
		return c, err
	}}
	if b.race(t.Context(), shape, []string{"sessions"}, []runner{b.local(""), wrong}) == nil {
		t.Error("wrong rows have passed")
	}
}
