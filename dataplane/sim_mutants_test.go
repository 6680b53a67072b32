package dataplane

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// mutant is a bug, planted by replacing some text in a copy of one of the worker's files.
type mutant struct {
	name, file string
	old, new   string
	// caughtAs matches the failure.
	caughtAs string
}

var mutants = []mutant{
	{
		"alignment sets no frame aside", "internal/aligned/alignment.go",
		"if !al.blocked[sender] {", "if !al.blocked[sender] || a.Kind == frame.Tuples {",
		"lost|counted twice",
	},
	{
		"overtaken tuples are not stored", "internal/aligned/barrier.go",
		"range overtaken {", "range overtaken[:0] {",
		"lost|counted twice",
	},
	{
		"tuples do not wait for the timers that are due", "internal/aligned/bolt.go",
		" || b.Firing() || ", " || ",
		"out of order",
	},
	{
		"restored batches are not published", "internal/aligned/sink.go",
		"if s.commits && !t.commit(b.Ctx, batch) {", "if false {",
		"lost",
	},
	{
		"a broken link causes no rollback", "internal/aligned/aligned.go",
		"func (g *Guarantee) LinkBroke() {", "func (g *Guarantee) LinkBroke() { return;",
		"lost|counted twice|stalled",
	},
	{
		"the times that a bolt finds overtake unsettled tuples", "internal/watermark/marks.go",
		"p.Mark = p.heldTo(held.Feed(i).Mark)", "_ = i",
		"lost|counted twice",
	},
	{
		"a spout waits for one that has ended", "internal/eventtime/pace.go",
		"if ended(place) {", "if false {",
		"stalled",
	},
	{
		"positions are stored before their records are acked", "internal/acking/positions.go",
		"s.ledger.Mark(positions)", "p.note(positions)",
		"lost",
	},
	{
		"an emit is not tracked in the trees of its anchors", "internal/acking/bolt.go",
		"addAnchors(roots, e.Anchors)", "addAnchors(roots, nil)",
		"lost",
	},
	{
		"a held batch keeps no tree open", "internal/acking/bulk.go",
		"k.task.bolt, k.edges.Next()", "k.task.bolt, uint64(0)",
		"lost",
	},
}

// plant returns the mutated text of the file.
func (m mutant) plant(t *testing.T) []byte {
	t.Helper()
	source, err := os.ReadFile(m.file)
	if n := strings.Count(string(source), m.old); err != nil || n != 1 {
		t.Fatalf("%s must have %q once, and has it %d times (%v); bring the mutant up to date with the code", m.file, m.old, n, err)
	}
	return []byte(strings.Replace(string(source), m.old, m.new, 1))
}

// build returns the path of this package's tests, compiled with some other text for the file.
func (m mutant) build(t *testing.T, mutated []byte) string {
	t.Helper()
	dir := t.TempDir()
	source, overlay, binary := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "mutant.test")
	replacements, _ := json.Marshal(map[string]map[string]string{"Replace": {m.file: source}}) // strings always encode
	for path, data := range map[string][]byte{source: mutated, overlay: replacements} {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	out, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", overlay, "-o", binary).CombinedOutput()
	if err != nil {
		t.Fatalf("the mutant does not compile: %v\n%s", err, out)
	}
	return binary
}

// failurePattern matches the first line of a failure, which has the time and the trace, and then the seed to replay.
var failurePattern = regexp.MustCompile(`(?s)(failed after [^\n]*).*replay it with: [^\n]* -seed (\d+)`)

// failureOf runs a simulation that must fail.
func failureOf(t *testing.T, binary string, args ...string) (failure, seed string) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), binary, append(args, "-test.run=TestSimulation$", "-test.timeout=10m")...).CombinedOutput()
	found := failurePattern.FindSubmatch(out)
	if err == nil || found == nil {
		t.Fatalf("with %v, the simulation did not catch it: %v\n%s", args, err, out)
	}
	return string(found[1]), string(found[2])
}

func TestPlantedBugsAreCaughtAndReplayed(t *testing.T) {
	t.Parallel()
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			mutated := m.plant(t)
			if os.Getenv("TEST_ALL") != "1" {
				t.Skip("compiling it needs TEST_ALL=1")
			}
			binary := m.build(t, mutated)
			failure, seed := failureOf(t, binary, "-faults=10000")
			t.Logf("seed %s %s", seed, failure)
			if !regexp.MustCompile(`: (` + m.caughtAs + `): `).MatchString(failure) {
				t.Errorf("it was not caught as %s", m.caughtAs)
			}
			if again, _ := failureOf(t, binary, "-seed="+seed); again != failure {
				t.Errorf("the replay %s", again)
			}
		})
	}
}
