// Package record cuts text into lines, JSON objects or CSV rows, and makes tuples of them.
package record

import (
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/jsonrow"
)

// The formats.
const (
	Lines = "lines"
	JSONL = "jsonl"
	CSV   = "csv"
)

// Format holds the file spout's settings of the same names.
type Format struct {
	Name         string
	Fields       []string
	Header       *bool
	Delimiter    string
	Types        map[string]string
	DecimalComma bool
}

// NewReader returns a reader that has no text yet, or a *topology.SpecError.
func NewReader(f Format) (r *Reader, err error) {
	r = new(Reader)
	switch f.Name {
	case "", Lines:
		if len(f.Fields) > 0 {
			return nil, setting.Errorf("fields", "whole lines have just the field line; to take fields from them, set format to %s or %s", JSONL, CSV)
		}
	case JSONL:
		r.json, err = jsonrow.NewDecoder(f.Fields)
		if err != nil {
			return nil, setting.Wrap("fields", err)
		}
	case CSV:
		r.table, err = newTable(f)
		return r, err
	default:
		return nil, setting.Errorf("format", "unknown format %.40q; use %s, %s or %s", f.Name, Lines, JSONL, CSV)
	}
	csvOnly := map[string]bool{"header": f.Header != nil, "delimiter": f.Delimiter != "", "types": len(f.Types) > 0, "decimal_comma": f.DecimalComma}
	for _, name := range []string{"header", "delimiter", "types", "decimal_comma"} {
		if csvOnly[name] {
			return nil, setting.Errorf(name, "this setting is only for the format %s", CSV)
		}
	}
	return r, nil
}

func newTable(f Format) (*table, error) {
	t := &table{hasHeader: f.Header == nil || *f.Header, decimalComma: f.DecimalComma, width: len(f.Fields)}
	switch f.Delimiter {
	case "":
		t.delimiter = ','
	case "tab", `\t`:
		t.delimiter = '\t'
	default:
		t.delimiter = f.Delimiter[0]
		if len(f.Delimiter) > 1 || t.delimiter >= utf8.RuneSelf || slices.Contains([]byte("\"\r\n"), t.delimiter) {
			return nil, setting.Errorf("delimiter", `%.20q is not a delimiter; give one ASCII character such as ";", or the word tab`, f.Delimiter)
		}
	}
	if len(f.Fields) == 0 {
		return nil, setting.Errorf("fields", "list the columns to take, by their names in the header; with header: false, name every column")
	}
	for i, name := range f.Fields {
		if name == "" || slices.Contains(f.Fields[:i], name) {
			return nil, setting.Errorf("fields", "the name %.80q is empty or listed twice", name)
		}
		t.fields = append(t.fields, field{name: name, column: i})
	}
	for _, name := range slices.Sorted(maps.Keys(f.Types)) {
		i, known := slices.Index(f.Fields, name), slices.Index(typeNames, f.Types[name])
		switch {
		case i < 0:
			return nil, setting.Errorf("types", "%.80q is not among the fields, which are %q", name, f.Fields)
		case known < 0:
			return nil, setting.Errorf("types", "%s has the unknown type %.40q; the types are %q", name, f.Types[name], typeNames)
		}
		t.fields[i].kind = kind(known)
	}
	return t, nil
}
