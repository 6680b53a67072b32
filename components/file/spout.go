// Package file has a spout that reads lines, JSON or CSV from files, and a bolt that writes tuples as JSON Lines.
// On several machines, both need a folder that all nodes share.
package file

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"time"

	"github.com/galestream/gale/components/file/internal/bounded"
	"github.com/galestream/gale/components/file/internal/follow"
	"github.com/galestream/gale/components/file/internal/record"
	"github.com/galestream/gale/components/internal/ratelimit"
	"github.com/galestream/gale/components/internal/schema"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// The formats that a Spout reads.
const (
	Lines = record.Lines
	JSONL = record.JSONL
	JSON  = record.JSON
	CSV   = record.CSV
)

const (
	// MaxFiles is the number of files that one spout can read.
	MaxFiles = bounded.MaxFiles
	// MaxFollowed is the number of files that one spout can follow.
	MaxFollowed = follow.MaxFiles
	// MaxLine is the size in bytes of the longest record, which is what a tuple has room for.
	MaxLine = record.MaxSize
)

// Spout emits the records of some files. It reads the files as they were when the run began and ends with them,
// unless it follows them. A record that does not parse becomes a dead letter, which names its file and line.
//
// Files may be gzipped.
type Spout struct {
	Path   topology.Glob `json:"path" doc:"Required. A file, or a pattern with *, ? and [a-z]. Wildcards skip folders, and files whose name starts with a dot."`
	Format string        `json:"format,omitempty" doc:"How the text divides into records: lines (the default), jsonl, json or csv. json is arrays of objects, and objects that span lines."`
	Fields []string      `json:"fields,omitempty" doc:"Required for jsonl, json and csv. The keys to take from each object, where dots reach into nested ones, or the columns to take from each row."`

	Encoding    string `json:"encoding,omitempty" doc:"The encoding of files that have no byte order mark, such as windows-1252, utf-16le or shift_jis. UTF-8 by default."`
	RecordStart string `json:"record_start,omitempty" doc:"For lines: a regular expression that matches the first line of each record. Other lines join the record before them. By default each line is a record."`
	Records     string `json:"records,omitempty" doc:"For json: the key of the array that holds the records, if an object is around it. Dots reach into nested objects."`

	Header       *bool             `json:"header,omitempty" doc:"For csv: whether a file starts with the names of its columns, true by default. If not, fields names every column, in order."`
	Delimiter    string            `json:"delimiter,omitempty" doc:"For csv: the character between values, or the word tab. A comma by default."`
	Types        map[string]string `json:"types,omitempty" doc:"For jsonl, json and csv: the type of a field, which is int, decimal, float, bool, time or text. Other columns of a CSV file are text, exactly as written."`
	Nulls        []string          `json:"nulls,omitempty" doc:"For jsonl, json and csv: the texts that mean null, such as NA."`
	DecimalComma bool              `json:"decimal_comma,omitempty" doc:"For csv: whether numbers are written as 1,5 rather than 1.5. False by default."`

	Follow        bool              `json:"follow,omitempty" doc:"Whether to keep reading as files grow, appear and are rotated, like tail -F. False by default."`
	LastLineAfter topology.Duration `json:"last_line_after,omitempty" doc:"With follow: how long a file must stay unchanged for a last line without an ending to count as whole. By default it waits for its ending, or for a rotation."`

	Rate float64 `json:"rate,omitempty" doc:"Records a second, over all tasks. No limit by default."`
}

// About describes it for `gale components`.
func (Spout) About() string {
	return "Reads lines, JSON Lines, JSON or CSV from files, plain or gzipped, and can follow them as they grow and are rotated. It emits the field line, or the fields that are listed."
}

func (s Spout) newReader(task topology.Task) (*record.Reader, error) {
	return record.NewReader(task, record.Format{
		Name: s.Format, Fields: s.Fields, Encoding: s.Encoding, RecordStart: s.RecordStart, Records: s.Records,
		Header: s.Header, Delimiter: s.Delimiter, Types: s.Types, Nulls: s.Nulls, DecimalComma: s.DecimalComma,
	})
}

// Declare implements topology.SpoutType.
func (s Spout) Declare([]topology.Source) (topology.Declaration, error) {
	switch _, err := s.newReader(nil); {
	case s.Path == "":
		return topology.Declaration{}, setting.Errorf("path", "a file spout needs the path of a file, or a pattern such as books/*.txt")
	case s.LastLineAfter < 0 || s.LastLineAfter > 0 && !s.Follow:
		return topology.Declaration{}, setting.Errorf("last_line_after", "give a time above 0, and only with follow: true")
	case err != nil:
		return topology.Declaration{}, err
	case s.Format == CSV:
		return schema.Declare(s.Fields, s.Types, value.TypeText), ratelimit.Check(s.Rate)
	case len(s.Fields) > 0:
		return schema.Declare(s.Fields, s.Types, ""), ratelimit.Check(s.Rate)
	}
	return topology.Fields("line"), ratelimit.Check(s.Rate)
}

// OpenSpout implements topology.SpoutType.
func (s Spout) OpenSpout(task topology.Task) (topology.Spout, error) {
	records, err := s.newReader(task)
	switch {
	case err != nil:
		return nil, topology.Fatal(err)
	case s.Follow:
		return follow.Open(task, records, follow.Settings{ID: s.inputID(records), Pattern: string(s.Path), Rate: s.Rate, LastLineAfter: time.Duration(s.LastLineAfter)})
	}
	return bounded.Open(task, s.inputID(records), string(s.Path), records, s.Rate)
}

// Renew implements topology.Renewer. The next tasks read what is left of the files, and all that has been added.
func (s Spout) Renew(stored topology.Stored) error {
	records, err := s.newReader(nil)
	if err != nil || s.Follow {
		return err
	}
	return bounded.Renew(stored, s.inputID(records), string(s.Path), records)
}

// inputID is part of the name of everything that is stored about an input, so that after an update none of it is
// applied to another input. A setting that changes what a position means, or how files are divided among tasks, makes
// it another.
func (s Spout) inputID(records *record.Reader) string {
	input := filepath.Clean(string(s.Path))
	switch {
	case s.Format == CSV:
		input += "\x00" + CSV
	case s.Format == JSON:
		input += "\x00" + JSON + " " + s.Records
	case s.RecordStart != "" && !s.Follow:
		input += "\x00record_start"
	}
	if charset := records.Charset(); charset != "" {
		input += "\x00" + string(charset)
	}
	sum := sha256.Sum256([]byte(input))
	return hex.EncodeToString(sum[:6])
}
