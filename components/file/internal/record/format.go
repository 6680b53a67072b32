// Package record cuts text into lines, JSON objects or CSV rows, and makes tuples of them.
package record

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/internal/pattern"
	"github.com/galestream/gale/components/internal/schema"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

// The formats.
const (
	Lines = "lines"
	JSONL = "jsonl"
	JSON  = "json"
	CSV   = "csv"
)

// Format holds the file spout's settings of the same names.
type Format struct {
	Name         string
	Fields       []string
	Encoding     string
	RecordStart  string
	Records      string
	Header       *bool
	Delimiter    string
	Types        map[string]string
	Nulls        []string
	DecimalComma bool
}

// NewReader returns a reader that has no text yet, or a *topology.SpecError. The task is nil if no record will be read.
func NewReader(task topology.Task, f Format) (r *Reader, err error) {
	f.Name = cmp.Or(f.Name, Lines)
	if err := f.checkSettingsApply(); err != nil {
		return nil, err
	}
	r = &Reader{task: task, format: f, fields: f.Fields}
	r.charset, err = disk.ParseCharset(f.Encoding)
	if err != nil {
		return nil, setting.Wrap("encoding", err)
	}
	switch f.Name {
	case Lines:
		r.recordStart, err = compileRecordStart(f.RecordStart)
	case CSV:
		r.table, err = newTable(task, f)
	case JSON:
		r.document = &document{records: f.Records}
		fallthrough
	case JSONL:
		r.json, err = schema.JSONDecoder(task, f.Fields, f.Types)
		if err == nil {
			r.json.SetNulls(f.Nulls)
		}
	}
	return r, err
}

// Another returns a reader of the same format, for a second text at the same time.
func (r *Reader) Another() *Reader {
	another, _ := NewReader(r.task, r.format) // they made r
	return another
}

func (f Format) checkSettingsApply() error {
	switch {
	case !slices.Contains([]string{Lines, JSONL, JSON, CSV}, f.Name):
		return setting.Errorf("format", "unknown format %.40q; use %s, %s, %s or %s", f.Name, Lines, JSONL, JSON, CSV)
	case f.Name == Lines && len(f.Fields) > 0:
		return setting.Errorf("fields", "whole lines have just the field line; to take fields from them, set format to %s, %s or %s", JSONL, JSON, CSV)
	}
	for _, s := range []struct {
		name    string
		given   bool
		formats []string
	}{
		{"record_start", f.RecordStart != "", []string{Lines}},
		{"records", f.Records != "", []string{JSON}},
		{"header", f.Header != nil, []string{CSV}},
		{"delimiter", f.Delimiter != "", []string{CSV}},
		{"types", len(f.Types) > 0, []string{JSONL, JSON, CSV}},
		{"nulls", len(f.Nulls) > 0, []string{JSONL, JSON, CSV}},
		{"decimal_comma", f.DecimalComma, []string{CSV}},
	} {
		if s.given && !slices.Contains(s.formats, f.Name) {
			return setting.Errorf(s.name, "this setting is only for the format %s", strings.Join(s.formats, " or "))
		}
	}
	return nil
}

func compileRecordStart(expression string) (*pattern.Matcher, error) {
	if expression == "" {
		return nil, nil
	}
	start, err := pattern.Compile(expression)
	return start, setting.Wrap("record_start", err)
}

func newTable(task topology.Task, f Format) (*table, error) {
	t := &table{hasHeader: f.Header == nil || *f.Header, nulls: f.Nulls}
	t.header = &header{width: len(f.Fields)}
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
		t.fields = append(t.fields, field{name: name})
		t.header.columns = append(t.header.columns, i)
	}
	converters, err := schema.Converters(task, f.Fields, f.Types)
	for i, converter := range converters {
		converter.DecimalComma = f.DecimalComma
		t.fields[i].converter = converter
	}
	return t, err
}
