package schema_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/galestream/gale/components/internal/schema"
	"github.com/galestream/gale/components/transform"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

type types = map[string]string

func TestMistakesNameTheirSetting(t *testing.T) {
	for want, c := range map[string]struct {
		fields []string
		types  types
	}{
		`with.fields: list the fields`:                       {nil, types{"a": "int"}},
		`with.types: "b" is not among the fields, which are`: {[]string{"a"}, types{"b": "int"}},
		`with.types.a: unknown type "long"; the types are`:   {[]string{"a"}, types{"a": "long"}},
		`with.types.a: unknown type ""`:                      {[]string{"a"}, types{"a": ""}},
	} {
		_, err := schema.JSONDecoder(nil, c.fields, c.types)
		if fault, ok := errors.AsType[*topology.SpecError](err); !ok || !strings.HasPrefix(fault.Error(), want) {
			t.Errorf("%v gave %v; want %s", c, err, want)
		}
	}
}

func TestOnlyTheEventTimeIsReadWithItsSettings(t *testing.T) {
	for _, c := range []struct {
		settings topology.EventTime
		at, want string
	}{
		{topology.EventTime{}, "2030-01-31 12:00:00", "2030-01-31T12:00:00Z"},
		{topology.EventTime{Zone: "Europe/Paris"}, "2030-01-31 12:00:00", "2030-01-31T12:00:00+01:00"},
		{topology.EventTime{Unit: "s"}, "1896091200", "2030-01-31T12:00:00Z"},
		{topology.EventTime{Format: "02/01/2006 15:04", Zone: "-05:00"}, "31/01/2030 12:00", "2030-01-31T12:00:00-05:00"},
	} {
		for _, parser := range []topology.BoltType{
			transform.JSON{Fields: []string{"at", "other"}, Types: types{"at": "time", "other": "time"}},
			transform.Extract{Pattern: `"at":"(?P<at>.*)","other":"(?P<other>.*)"`, Types: map[string]transform.Type{"at": transform.Time, "other": transform.Time}},
		} {
			c.settings.Field = "at"
			b := topology.New("times")
			b.UseSpout("in", lines{fmt.Sprintf(`{"at":%q,"other":"2030-06-01 08:00:00"}`, c.at)})
			b.UseBolt("parse", parser).Shuffle("in").EventTime(c.settings)
			result, err := jobtest.Complete(t.Context(), b)
			if err != nil || result.Dead > 0 {
				t.Fatalf("%+v gave %v, %v", c, result.DeadLetters, err)
			}
			tuple := result.Emitted("parse")[0]
			got := tuple.Field("other").Scalar().Append(append(tuple.Field("at").Scalar().Append(nil), ' '))
			if string(got) != c.want+" 2030-06-01T08:00:00Z" {
				t.Errorf("%T with %+v gave %s", parser, c, got)
			}
		}
	}
}

// lines is a spout that emits them, and ends.
type lines []string

func (lines) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Fields("line"), nil
}

func (l lines) OpenSpout(topology.Task) (topology.Spout, error) { return &l, nil }

func (l *lines) Next(out topology.Output) error {
	if len(*l) == 0 {
		return topology.ErrEnd
	}
	out.Row().String((*l)[0]).Emit()
	*l = (*l)[1:]
	return nil
}
