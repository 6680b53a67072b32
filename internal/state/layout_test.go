package state

import (
	"bytes"
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"
	"time"

	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

type odd struct{ N int8 }

func (o odd) IsZero() bool { return o == odd{} }

type flatParts struct {
	Small  int8
	Medium int32 `json:"m,omitempty"`
	Large  uint64
	Short  uint16  `json:",omitempty"`
	Float  float64 `json:"f,omitempty"`
	Text   string  `json:"t,omitempty"`
	Flag   bool    `json:"flag,omitempty"`
	Pairs  [3][2]int64
	Inner  struct{ Wait time.Duration }
	Odd    odd `json:"odd,omitempty"`
}

type flatValue struct {
	Parts flatParts
	Price value.Decimal `json:"price,omitempty"`
}

func TestALayoutWritesAndReadsWhatTheLibraryDoes(t *testing.T) {
	c, err := codecOf[flatValue]()
	if err != nil || c.layout == nil {
		t.Fatalf("got %v, %v", c.layout, err)
	}
	random := rand.New(rand.NewSource(1))
	for range 500 {
		parts, _ := quick.Value(reflect.TypeFor[flatParts](), random)
		for _, field := range parts.Fields() {
			if random.Intn(3) == 0 {
				field.SetZero()
			}
		}
		v := flatValue{Parts: parts.Interface().(flatParts)}
		if random.Intn(2) == 0 {
			v.Price = value.NewDecimal(random.Int63()>>random.Intn(40), 2)
		}
		want, _ := wire.AppendAny(nil, &v)
		var back flatValue
		if got, err := c.encode(nil, &v); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%+v: got %x, %v; want %x", v, got, err, want)
		}
		if !c.decodeQuickly(want, &back) || back != v {
			t.Fatalf("%+v came back as %+v", v, back)
		}
	}
}

func TestALayoutLeavesValuesOfOtherTypesToBeChecked(t *testing.T) {
	c, _ := codecOf[flatParts]()
	type object = map[string]any
	for _, stored := range []any{
		nil, 1, []any{1}, object{"Gone": 1}, object{"Small": 128}, object{"Small": 1.0}, object{"Large": -1}, object{"Short": 1 << 16}, object{"f": 1},
		object{"t": []byte("x")}, object{"flag": 1}, object{"Pairs": [4][2]int{}}, object{"Inner": object{"Gone": 1}},
	} {
		if data, _ := wire.AppendAny(nil, stored); c.decodeQuickly(data, new(flatParts)) {
			t.Errorf("it took %v", stored)
		}
	}
}
