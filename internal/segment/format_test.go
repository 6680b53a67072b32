package segment

import (
	"bytes"
	"testing"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

func segmentOf(records ...Record) (written []byte) {
	w := Writer{Put: func(segment []byte) error { written = segment; return nil }}
	for _, r := range records {
		_ = w.Add(&r)
	}
	_ = w.Flush()
	return written
}

func TestASegmentHasTheLowestFormatThatItsRecordsAllow(t *testing.T) {
	float, decimal := wire.AppendFloat(nil, 1.5), wire.AppendDecimal(nil, value.NewDecimal(150, 2))
	for _, c := range []struct {
		format byte
		table  string
		record state.Record
	}{
		{1, "a", state.Record{Key: float, Value: float}},
		{2, "a", state.Record{Key: decimal}},
		{2, "a", state.Record{Sub: decimal}},
		{2, "a", state.Record{Value: wire.AppendString(nil, decimal)}},
		{3, "a", state.Record{Sub: float, Drops: allGroups}},
		{3, state.SharedPrefix + "rules", state.Record{Value: float}},
	} {
		written := segmentOf(Record{Table: c.table, Record: c.record}, Record{Table: "b", Record: state.Record{Value: float}})
		got, err := read(written)()
		if format := written[len(Magic)]; format != c.format || err != nil || !bytes.Equal(got.Value, c.record.Value) {
			t.Errorf("%v has format %d, and is read as %v (error %v)", c, format, got, err)
		}
	}
	if format := (Share{}).With("c", allGroups).Segment("")[len(Magic)]; format != 3 {
		t.Errorf("a share has format %d", format)
	}
}
