package file_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// runTyped returns the kind and the text of each value that a spout emits in a real run.
func runTyped(t *testing.T, spout file.Spout, eventTime *topology.EventTime) string {
	var got []string
	b := topology.New("typed")
	in := b.UseSpout("in", spout)
	if eventTime != nil {
		in.EventTime(*eventTime)
	}
	b.BoltFunc("out", func(in topology.Tuple, _ topology.Output) error {
		for _, field := range spout.Fields {
			s := in.Field(field).Scalar()
			got = append(got, fmt.Sprintf("%s %s", s.Kind(), s.Append(nil)))
		}
		return nil
	}).Global("in")
	built, err := b.Build()
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err = local.Run(ctx, built, local.Options{Log: slog.New(slog.DiscardHandler)})
	check(t, err)
	return strings.Join(got, ", ")
}

func TestTypesAndNullsInEveryFormat(t *testing.T) {
	const object = `{"i":1.0,"d":"19.90","f":2,"b":"true","t":"2025-03-01 09:00:00+0200","s":7,"n":"NA","m":"\\N"}`
	const want = "an integer 1, a decimal 19.90, a float 2, a boolean true, a time 2025-03-01T09:00:00+02:00, text 7, nil , nil "
	for format, text := range map[string]string{
		file.CSV:   "i,d,f,b,t,s,n,m\n1.0, 19.90,2,TRUE,2025-03-01 09:00:00+0200,7, NA ,\"\\N\"\n",
		file.JSONL: object,
		file.JSON:  "[" + object + "]",
	} {
		spout := file.Spout{
			Path: topology.Glob(write(t, t.TempDir(), "a", text)), Format: format, Fields: strings.Split("idfbtsnm", ""), Nulls: []string{"NA", `\N`},
			Types: map[string]string{"i": "int", "d": "decimal", "f": "float", "b": "bool", "t": "time", "s": "text", "n": "int"},
		}
		if got := runTyped(t, spout, nil); got != want {
			t.Errorf("%s gave %s, want %s", format, got, want)
		}
	}
}

func TestADeclaredEventTimeIsReadAsEventTimeSays(t *testing.T) {
	for format, text := range map[string]string{file.CSV: "at\n01/03/2025 09:00\n", file.JSON: `[{"at":"01/03/2025 09:00"}]`} {
		spout := file.Spout{Path: topology.Glob(write(t, t.TempDir(), "a", text)), Format: format, Fields: []string{"at"}, Types: map[string]string{"at": "time"}}
		got := runTyped(t, spout, &topology.EventTime{Field: "at", Format: "02/01/2006 15:04", Zone: "Europe/Paris"})
		if !strings.HasSuffix(got, " 2025-03-01T09:00:00+01:00") {
			t.Errorf("%s gave %s", format, got)
		}
	}
}
