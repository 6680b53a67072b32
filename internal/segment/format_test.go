package segment

import (
	"bytes"
	"testing"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

func TestASegmentHasTheLowestFormatThatItsValuesAllow(t *testing.T) {
	float, decimal := wire.AppendFloat(nil, 1.5), wire.AppendDecimal(nil, value.NewDecimal(150, 2))
	for i, r := range []state.Record{{Key: float, Value: float}, {Key: decimal}, {Sub: decimal}, {Value: wire.AppendString(nil, decimal)}} {
		var written []byte
		w := Writer{Put: func(segment []byte) error { written = segment; return nil }}
		_ = w.Add(&Record{Table: "a", Record: r})
		_ = w.Add(&Record{Table: "b", Record: state.Record{Value: float}})
		_ = w.Flush()
		read, err := Read(1, func(int) ([]byte, error) { return written, nil })()
		if format := int(written[len(Magic)]); format != min(i+1, 2) || err != nil || !bytes.Equal(read.Value, r.Value) {
			t.Errorf("%x has format %d, and is read as %v (error %v)", r, format, read, err)
		}
	}
}
