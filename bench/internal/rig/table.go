package rig

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

// Target is what a measure should reach. AtLeast and AtMost bound the median, and Worst bounds every round. With None,
// every round must be 0. The zero value is no target.
type Target struct {
	AtLeast, AtMost, Worst float64
	None                   bool
}

// Table holds the rows measured so far.
type Table struct {
	rows   []string
	missed bool
}

// Median needs at least one value.
func Median(values []float64) float64 {
	values = slices.Sorted(slices.Values(values))
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// Heading adds a row that says what the next rows have in common.
func (b *Table) Heading(text string) { b.rows = append(b.rows, text+":\t\t\t\t") }

// Record adds a row for the rounds of one measure. unit is a format for one value. With no values it adds none.
func (b *Table) Record(measure, unit string, values []float64, t Target) {
	if len(values) == 0 {
		return
	}
	median, highest := Median(values), slices.Max(values)
	goal, verdict := "", ""
	if t.AtLeast > 0 {
		goal, verdict = "at least "+fmt.Sprintf(unit, t.AtLeast), "ok"
	} else if t.AtMost > 0 {
		goal, verdict = "at most "+fmt.Sprintf(unit, t.AtMost), "ok"
	}
	if t.Worst > 0 {
		goal += ", worst " + fmt.Sprintf(unit, t.Worst)
	} else if t.None {
		goal, verdict = "none", "ok"
	}
	if median < t.AtLeast || t.AtMost > 0 && median > t.AtMost || (t.Worst > 0 || t.None) && highest > t.Worst {
		verdict = "MISSED"
		b.missed = true
	}
	b.rows = append(b.rows, fmt.Sprintf("%s\t"+unit+"\t"+unit+" to "+unit+"\t%s\t%s", measure, median, slices.Min(values), highest, goal, verdict))
}

// Print writes the table, and fails if a target was missed.
func (b *Table) Print() error {
	fmt.Printf("\n%s/%s, %d cores, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, err := fmt.Fprintf(table, "MEASURE\tMEDIAN\tRANGE\tTARGET\t\n%s\n", strings.Join(b.rows, "\n"))
	err = errors.Join(err, table.Flush())
	if err == nil && b.missed {
		return errors.New("a target was missed")
	}
	return err
}
