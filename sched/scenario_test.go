package sched

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/topology"
)

var update = flag.Bool("update", false, "rewrite the outcomes in the scenarios, to be reviewed as a diff")

// A scenario is commands, comments, and the outcome of each `show` in lines that start with "|". The
// cluster is scheduled after every command, except within a line whose commands are joined by ";".
func TestScenarios(t *testing.T) {
	paths, _ := filepath.Glob("../testdata/scheduling/*.txt")
	if len(paths) == 0 {
		t.Fatal("there are no scenarios")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, string(want))
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			} else if got != string(want) {
				t.Errorf("the outcome is now:\n%s", got)
			}
		})
	}
}

func play(t *testing.T, script string) string {
	var out strings.Builder
	w, disturbed := &world{t: t}, 0
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, "|") {
			continue
		}
		out.WriteString(line)
		line = strings.TrimSpace(line)
		switch {
		case line == "" || line[0] == '#':
		case line == "show":
			out.WriteString(w.show(disturbed))
			disturbed = 0
		default:
			for command := range strings.SplitSeq(line, ";") {
				w.command(strings.Fields(command))
			}
			disturbed += w.schedule()
		}
	}
	return out.String()
}

func (w *world) command(words []string) {
	name, settings := words[1], map[string]string{}
	for _, word := range words[2:] {
		key, value, _ := strings.Cut(word, "=")
		settings[key] = value
	}
	number := func(key string, otherwise float64) float64 {
		n, err := strconv.ParseFloat(cmp.Or(settings[key], fmt.Sprint(otherwise)), 64)
		if err != nil {
			w.t.Fatalf("%v", err)
		}
		return n
	}
	resources := topology.Resources{CPU: number("cpu", 0), Memory: topology.Size(number("gib", 0) * (1 << 30))}
	labels := map[string]string{}
	for _, key := range []string{"zone", "disk"} {
		if settings[key] != "" {
			labels[key] = settings[key]
		}
	}
	switch words[0] {
	case "use":
		w.use(name, strings.Join(words[2:], " "))
	case "join":
		w.cluster.Nodes = append(w.cluster.Nodes, Node{ID: name, Slots: int(number("slots", 5)), Capacity: resources, Labels: labels})
		slices.SortFunc(w.cluster.Nodes, func(a, b Node) int { return strings.Compare(a.ID, b.ID) })
	case "submit":
		var sizes []int
		for size := range strings.SplitSeq(cmp.Or(settings["chain"], "1"), ",") {
			n, _ := strconv.Atoi(size)
			sizes = append(sizes, n)
		}
		spec := chain(name, int(number("workers", 1)), int(number("ackers", 0)), sizes)
		spec.Config.Priority, spec.Config.NodeLabels = int(number("priority", 0)), labels
		for c := range spec.Components() {
			c.Requests = resources
		}
		w.submit(settings["owner"], spec)
	case "kill":
		w.kill(name)
	case "drain":
		w.drain(name)
	case "lose":
		w.lose(name)
	case "wait":
		d, _ := time.ParseDuration(name)
		w.wait(d)
	default:
		w.t.Fatalf("unknown command %q", words)
	}
}

// show gives each worker as its node and the components of its executors, with * for an acker.
func (w *world) show(disturbed int) string {
	var out strings.Builder
	for _, t := range w.topologies {
		out.WriteString("| " + t.ID + ":")
		for _, worker := range t.Workers {
			out.WriteString(" " + worker.Slot.Node + "[")
			for _, e := range worker.Executors {
				out.WriteString(strings.Replace(t.Executors[e].Component, topology.AckerID, "*", 1))
			}
			out.WriteString("]")
		}
		if reason := w.reasons[t.ID]; reason != "" {
			out.WriteString(" (" + reason + ")")
		}
		out.WriteString("\n")
	}
	return out.String() + fmt.Sprintf("| running executors moved or stopped: %d\n", disturbed)
}
