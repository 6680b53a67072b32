package kafka

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

type spoutFunc func(topology.Output) error

func (f spoutFunc) Next(out topology.Output) error { return f(out) }

// emitted describes the tuple or the dead letter that a spout makes of a record.
func emitted(t *testing.T, s Spout, r *kgo.Record) string {
	t.Helper()
	checked, err := newEmitter(nil, s)
	if err != nil {
		return err.Error()
	}
	var streams []jobtest.Option
	for _, stream := range checked.declaration.Streams {
		streams = append(streams, jobtest.Stream(stream.Name, stream.Fields...))
	}
	d, err := jobtest.Spout(func(task topology.Task) (topology.Spout, error) {
		e, err := newEmitter(task, s)
		e.tombstones = task.Counter("tombstones")
		return spoutFunc(func(out topology.Output) error { e.emit(r, out); return nil }), err
	}, streams...)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	if err := d.Next(); err != nil {
		t.Fatal(err)
	}
	if rejected := d.Rejected(); len(rejected) > 0 {
		return rejected[0].Cause.Error()
	}
	return fmt.Sprintf("%#v", d.Take()[0].Values)
}

func TestRecordsTakeTheirDeclaredTypes(t *testing.T) {
	type types = map[string]string
	json := Spout{Format: "json", Fields: []string{"id", "n"}, Metadata: []string{"key"}, Types: types{"id": "text", "n": "int", "key": "int"}}
	for _, c := range []struct {
		spout  Spout
		record *kgo.Record
		want   string
	}{
		{json, kgo.KeyStringRecord("7", `{"id":1.50,"n":"12"}`), `{"1.50", 12, 7}`},
		{json, kgo.StringRecord(`{}`), `{interface {}(nil), interface {}(nil), interface {}(nil)}`},
		{json, &kgo.Record{Key: []byte("7")}, `{7}`},
		{json, kgo.KeyStringRecord("7", `{"n":"x"}`), `offset 0: field "n": "x" is not a number`},
		{json, kgo.KeyStringRecord("x", `{}`), `field "key": "x" is not a number`},
		{Spout{Types: types{"value": "float"}}, kgo.KeyStringRecord("7", "1.5"), `{1.5, "7"}`},
		{Spout{Types: types{"value": "text"}}, kgo.StringRecord("\xff"), `field "value": "\xff" is not UTF-8`},
		{Spout{Format: "bytes", Types: types{"key": "text"}}, kgo.KeyStringRecord("7", "a"), `{[]uint8{0x61}, "7"}`},
		{Spout{Format: "json", Fields: []string{"key"}, Types: types{"key": "int"}}, kgo.KeyStringRecord("x", `{"key":"7"}`), `{7}`},
		{Spout{Format: "json", Fields: []string{"n"}, Types: types{"key": "int"}}, nil, `with.types: "key" is not among`},
		{Spout{Types: types{"key": "long"}}, nil, `with.types.key: unknown type "long"`},
	} {
		if got := emitted(t, c.spout, c.record); !strings.Contains(got, c.want) {
			t.Errorf("the types %v gave %s; want %s", c.spout.Types, got, c.want)
		}
	}
}

func TestARepeatedHeaderHasAllItsValues(t *testing.T) {
	r := &kgo.Record{Headers: []kgo.RecordHeader{
		{Key: "via"}, {Key: "id", Value: []byte("7")}, {Key: "via", Value: []byte("a")}, {Key: "via", Value: []byte{0xff}},
	}}
	const want = `{"id":"7", "via":[]interface {}{interface {}(nil), "a", []uint8{0xff}}}`
	if got := emitted(t, Spout{Metadata: []string{"headers"}}, r); !strings.Contains(got, want) {
		t.Errorf("got %s; want %s", got, want)
	}
}

func TestTimestampsAreInUTCAndNeverInvented(t *testing.T) {
	s := Spout{Metadata: []string{"timestamp"}}
	for want, at := range map[string]time.Time{
		"time.January, 31, 12, 0, 0, 0, time.UTC)}": time.Date(2030, 1, 31, 13, 0, 0, 0, time.FixedZone("", 3600)),
		"interface {}(nil)}":                        time.UnixMilli(noTimestamp),
	} {
		if got := emitted(t, s, &kgo.Record{Timestamp: at}); !strings.HasSuffix(got, want) {
			t.Errorf("%v gave %s; want %s", at, got, want)
		}
	}
}
