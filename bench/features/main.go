// Command features times each of Gale's features on a small input and on one ten times as large, checks the result, and
// times a plain loop or a bare client on the same work. It prints a Markdown table. `make bench-features` runs it.
//
// It needs Linux's /proc. With the first argument "job" it is the Go program that some rows run.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"github.com/galestream/gale/bench/internal/rig"
)

// growth is how many times as large the large input is.
const growth = 10

// feature is one row of the table.
type feature struct {
	name, way string
	// size is that of the large input.
	size int
	// measure fails if the result is wrong.
	measure func(context.Context, *trial) (result, error)
}

// result is Gale's cost, and the seconds that its ceiling took.
type result struct {
	rig.Cost
	ceiling float64
}

// bench is what the rows of a run share.
type bench struct {
	gale, self string
	// root is a temporary folder.
	root string
	// kept is the servers, which last for the run, and inputs what lasts for one size of input.
	kept, inputs fixtures
}

// trial is one row on one size of input.
type trial struct {
	*bench
	fixtures
	n int
	// dir is its own folder, and name is unique in the run.
	dir, name string
	// received counts what the trial's HTTP server or clients have got.
	received sharedTally
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == "job" {
		runJob(os.Args[2:])
		return
	}
	b := new(bench)
	flag.StringVar(&b.gale, "gale", "bin/gale", "the gale binary")
	pattern := flag.String("rows", "", `a regular expression that selects rows by "FEATURE, WAY"`)
	scale := flag.Float64("scale", 1, "a factor for the size of every input")
	flag.Parse()
	rig.Main("features", func(ctx context.Context) error {
		chosen, err := regexp.Compile(*pattern)
		if err != nil {
			return err
		}
		rows := slices.DeleteFunc(features(), func(f feature) bool { return !chosen.MatchString(f.name + ", " + f.way) })
		if len(rows) == 0 {
			return fmt.Errorf("no row matches %q", *pattern)
		}
		for i := range rows {
			rows[i].size = max(growth, int(float64(rows[i].size)**scale))
		}
		return b.run(ctx, rows)
	})
}

// run goes on after a row has failed, and leaves that out of the table.
func (b *bench) run(ctx context.Context, rows []feature) error {
	var errs [3]error
	b.gale, errs[0] = filepath.Abs(b.gale)
	b.self, errs[1] = os.Executable()
	b.root, errs[2] = os.MkdirTemp("", "gale-features-")
	defer os.RemoveAll(b.root)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	defer b.kept.close()
	results, failures := make([][]result, len(rows)), make([]error, len(rows))
	for _, divisor := range []int{growth, 1} {
		for i, f := range rows {
			if failures[i] != nil || ctx.Err() != nil {
				continue
			}
			r, err := b.try(ctx, f, f.size/divisor, fmt.Sprintf("t%d_%d", i, divisor))
			if err != nil {
				failures[i] = fmt.Errorf("%s, %s: %w", f.name, f.way, err)
				rig.Logf("%v", failures[i])
				continue
			}
			rig.Logf("%s, %s, %d: %v; ceiling %.3f s", f.name, f.way, f.size/divisor, r.Cost, r.ceiling)
			results[i] = append(results[i], r)
		}
		b.inputs.close()
	}
	printTable(rows, results)
	return cmp.Or(ctx.Err(), errors.Join(failures...))
}

func (b *bench) try(ctx context.Context, f feature, n int, name string) (result, error) {
	t := &trial{bench: b, n: n, name: name, dir: filepath.Join(b.root, name)}
	if err := os.Mkdir(t.dir, 0o700); err != nil {
		return result{}, err
	}
	defer os.RemoveAll(t.dir)
	defer t.close()
	ctx, cancel := context.WithTimeout(ctx, rig.Timeout)
	defer cancel()
	return f.measure(ctx, t)
}

func printTable(rows []feature, results [][]result) {
	fmt.Printf("%s/%s, %d cores, %s\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	fmt.Println("| Feature | Way | Large input | Small, s | Large, s | CPU, s | Memory, MiB | Ceiling, s | Share |")
	fmt.Println("|---|---|---|---|---|---|---|---|---|")
	for i, f := range rows {
		if len(results[i]) == 2 {
			small, large := results[i][0], results[i][1]
			fmt.Printf("| %s | %s | %s | %.2f | %.2f | %.1f | %.0f / %.0f | %.3f | %.0f%% |\n", f.name, f.way, withCommas(f.size),
				small.Wall, large.Wall, large.CPU, small.Peak, large.Peak, large.ceiling, 100*large.ceiling/large.Wall)
		}
	}
}

func withCommas(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", withCommas(n/1000), n%1000)
}
