package record

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"
)

func isFilled(value string) bool { return strings.TrimSpace(value) != "" }

// checkSplit compares with the standard library, on a line that it too takes for a row.
func checkSplit(t *testing.T, line string) {
	t.Helper()
	var row cells
	ok := row.splitUnquoted([]byte(line), ',') || row.split([]byte(line), ',')
	if row.isASCII && strings.ContainsFunc(line, func(r rune) bool { return r == 0 || r > 0x7f }) {
		t.Fatalf("%q passed for ASCII", line)
	}
	want, err := csv.NewReader(strings.NewReader(line)).Read()
	if err != nil || strings.ContainsAny(line, "\r\n") {
		return
	}
	var got []string
	for i := range row.values {
		got = append(got, string(row.at(i)))
	}
	if !ok || !slices.Equal(got, want) || row.blank() != (!row.quoted && !slices.ContainsFunc(want, isFilled)) {
		t.Fatalf("%q gave %q, %v; want %q", line, got, ok, want)
	}
}

func TestRowsAreSplitAsByTheStandardLibrary(t *testing.T) {
	for _, line := range []string{`17,,a longer value,-,x,`, `"a ""long"", quoted value",b,""`, "  ,\t,\u00a0, ,  ,"} {
		for size := range len(line) + 1 {
			for i := range size {
				for c := range 256 {
					checkSplit(t, line[:i]+string([]byte{byte(c)})+line[i+1:size])
				}
			}
		}
	}
}

func FuzzSplit(f *testing.F) {
	f.Add(`17,,a longer value,"a ""long"", quoted value"`)
	f.Fuzz(checkSplit)
}
