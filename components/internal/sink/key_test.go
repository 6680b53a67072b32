package sink_test

import (
	"testing"
	"time"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

func TestEqualValuesAreWrittenAsOneKey(t *testing.T) {
	var got []byte
	d, err := jobtest.BoltFunc(func(in topology.Tuple, _ topology.Output) (err error) {
		got, err = jsonrow.AppendText(nil, sink.Key(in.At(0)))
		return err
	}, jobtest.From("source", "k"))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	moment := time.Unix(0, 0).In(value.FixedZone(-3600))
	for want, values := range map[string][]any{
		"1.5":                                    {1.5, value.NewDecimal(150, 2)},
		"100":                                    {100, 100.0, value.NewDecimal(1000, 1)},
		"1e-7":                                   {1e-7, value.NewDecimal(10, 8)},
		"9007199254740993.01":                    {value.NewDecimal(900719925474099301, 2), value.NewDecimal(9007199254740993010, 3)},
		"1.50":                                   {"1.50"},
		"1970-01-01T00:00:00Z":                   {moment, moment.UTC()},
		`{"a":[1.5],"b":"1970-01-01T00:00:00Z"}`: {map[string]any{"b": moment, "a": []any{value.NewDecimal(150, 2)}}},
	} {
		for _, v := range values {
			if err := d.Feed(v).Err(); err != nil || string(got) != want {
				t.Errorf("%v is the key %s, %v; want %s", v, got, err, want)
			}
		}
	}
}
