package workload

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Rows are the lines that a job must write, in any order.
type Rows struct {
	// index finds a line's place in counts, which has how often it must occur.
	index  map[string]int
	counts []int
}

// NewRows indexes some lines, which may repeat.
func NewRows(lines []string) Rows {
	r := Rows{index: make(map[string]int, len(lines))}
	for _, line := range lines {
		line = withoutZones(line)
		i, seen := r.index[line]
		if !seen {
			i = len(r.counts)
			r.index[line], r.counts = i, append(r.counts, 0)
		}
		r.counts[i]++
	}
	return r
}

// withoutZones removes the one difference between the engines' rows: Flink's window bounds name no zone.
func withoutZones(line string) string { return strings.ReplaceAll(line, `Z"`, `"`) }

// Check fails unless the visible files in dir have exactly these rows.
func (r Rows) Check(dir string) error {
	paths, err := filepath.Glob(filepath.Join(dir, "[^.]*"))
	if err != nil {
		return err
	}
	got := make([]int, len(r.counts))
	for _, path := range paths {
		if err := r.count(path, got); err != nil {
			return err
		}
	}
	for line, i := range r.index {
		if got[i] != r.counts[i] {
			return fmt.Errorf("it wrote this row %d times, and not %d: %s", got[i], r.counts[i], line)
		}
	}
	return nil
}

func (r Rows) count(path string, got []int) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	lines.Buffer(make([]byte, 1<<20), 1<<20)
	for lines.Scan() {
		i, ok := r.index[withoutZones(lines.Text())]
		if !ok {
			return fmt.Errorf("it wrote a wrong row: %s", lines.Text())
		}
		got[i]++
	}
	return lines.Err()
}
