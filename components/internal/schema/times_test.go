package schema_test

import (
	"strings"
	"testing"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/kafka"
	"github.com/galestream/gale/components/transform"
	"github.com/galestream/gale/topology"
)

func TestSettingsThatComeAfterATimeIsReadAreRefused(t *testing.T) {
	asTime, brokers := types{"at": "time"}, []string{"127.0.0.1:1"}
	typed := file.Spout{Path: "in", Format: file.JSONL, Fields: []string{"line", "at"}, Types: asTime}
	untyped := file.Spout{Path: "in", Format: file.JSONL, Fields: []string{"line", "at"}}
	pass := transform.Filter{Where: "true"}
	paris := topology.EventTime{Field: "at", Zone: "Europe/Paris"}
	for name, c := range map[string]struct {
		spout       topology.SpoutType
		middle      topology.BoltType
		first, last topology.EventTime
		// reader is the component that the refusal names, if there is one.
		reader string
	}{
		"a zone":              {spout: typed, middle: pass, last: paris, reader: "in"},
		"a unit":              {spout: typed, middle: pass, last: topology.EventTime{Field: "at", Unit: "s"}, reader: "in"},
		"another event time":  {spout: untyped, middle: pass, first: topology.EventTime{Field: "at", Format: "02/01/2006"}, last: paris, reader: "in"},
		"a json bolt":         {spout: untyped, middle: transform.JSON{Fields: []string{"at"}, Types: asTime}, last: paris, reader: "middle"},
		"an extract bolt":     {spout: untyped, middle: transform.Extract{Pattern: "(?P<at>.*)", Types: map[string]transform.Type{"at": transform.Time}}, last: paris, reader: "middle"},
		"a whole Kafka value": {spout: kafka.Spout{Brokers: brokers, Topic: "t", Types: types{"value": "time"}}, middle: pass, last: topology.EventTime{Field: "value", Unit: "s"}, reader: "in"},
		"no type":             {spout: untyped, middle: pass, last: paris},
		"no settings":         {spout: typed, middle: pass, last: topology.EventTime{Field: "at"}},
		"the same settings":   {spout: typed, middle: pass, first: paris, last: paris},
		"another field":       {spout: typed, middle: pass, last: topology.EventTime{Field: "line", Unit: "s"}},
		"a replaced field":    {spout: typed, middle: transform.Extract{Pattern: "(?P<at>.*)"}, last: paris},
	} {
		b := topology.New("times")
		in := b.UseSpout("in", c.spout)
		if c.first.Field != "" {
			in.EventTime(c.first)
		}
		b.UseBolt("middle", c.middle).Shuffle("in")
		b.UseBolt("last", pass).Shuffle("middle").EventTime(c.last)
		_, err := b.Build()
		if (err == nil) != (c.reader == "") || err != nil && !strings.Contains(err.Error(), c.reader+" has already read") {
			t.Errorf("%s gave %v", name, err)
		}
	}
}
