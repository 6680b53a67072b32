package wire

import (
	"bytes"
	"fmt"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"

	"github.com/galestream/gale/topology/value"
)

func encodedDecimal(text string) []byte {
	d, err := value.ParseDecimal(text)
	if err != nil {
		panic(err)
	}
	return AppendDecimal(nil, d)
}

func TestADecimalTravelsWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`-?[0-9]{1,19}(\.[0-9]{1,19})?(e-?[12]?[0-9]{1,2})?`).Draw(t, "text")
		want, err := value.ParseDecimal(text)
		if err != nil {
			t.Skip()
		}
		encoded := AppendDecimal(nil, want)
		var decoded value.Decimal
		if err := Decode(encoded, &decoded); err != nil || decoded != want || ToExact(encoded) != want || !Holds(encoded, 1) {
			t.Fatalf("got %v and %v, %v", decoded, ToExact(encoded), err)
		}
		nearest, _ := strconv.ParseFloat(text, 64)
		if f, ok := ToFloat(encoded); !ok || f != nearest || ToAny(encoded) != nearest {
			t.Fatalf("as a float it is %v", f)
		}
	})
}

// Released checkpoints have the keys that floats gave.
func TestADecimalIsTheKeyThatItsFloatWas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := rapid.Float64().Draw(t, "f")
		d, _ := value.DecimalOfFloat(f)
		text := rapid.StringMatching(`-?[0-9]{1,7}\.[0-9]{1,8}0{0,9}`).Draw(t, "text")
		parsed, _ := strconv.ParseFloat(text, 64)
		if !bytes.Equal(AppendKey(nil, AppendDecimal(nil, d)), AppendKey(nil, AppendFloat(nil, f))) || !bytes.Equal(AppendKey(nil, encodedDecimal(text)), AppendKey(nil, AppendFloat(nil, parsed))) {
			t.Fatal("the keys differ")
		}
	})
	at := time.Date(2025, 3, 1, 9, 0, 0, 5, time.FixedZone("", 7200))
	released, _ := msgpack.Marshal(at)
	seen := map[string]int{}
	for i, same := range [][][]byte{
		{{0xcb, 0x3f, 0xf8, 0, 0, 0, 0, 0, 0}, encodedDecimal("1.50")},
		{{0}, encodedDecimal("-0.00"), AppendDuration(nil, 0)},
		{AppendFloat(nil, 0.1), encodedDecimal("0.1")},
		{AppendKey(nil, encodedDecimal("0.10000000000000000001")), encodedDecimal("0.1000000000000000000100")},
		{AppendInt(nil, 1<<53+1), encodedDecimal("9007199254740993.0"), AppendDuration(nil, 1<<53+1)},
		{AppendKey(nil, encodedDecimal("1.23456789012345e-320")), encodedDecimal("1.2345678901234500e-320")},
		{AppendFloat(nil, 1.23456789012345e-285), encodedDecimal("1.23456789012345e-285"), encodedDecimal("1.2345678901234500e-285")},
		{released, AppendTime(nil, at), AppendTime(nil, at.UTC())},
	} {
		for _, encoded := range same {
			if key := AppendKey(nil, encoded); !bytes.Equal(key, same[0]) {
				t.Errorf("the key of %v is %x, want %x", ToExact(encoded), key, same[0])
			}
		}
		seen[string(same[0])] = i
	}
	if len(seen) != 8 {
		t.Errorf("different values are one key: %v", seen)
	}
}

func TestGoCodeReadsADecimalAsItLikes(t *testing.T) {
	type celsius float64
	type order struct {
		Price   float64
		Heat    celsius
		Exact   value.Decimal
		Pointer *value.Decimal
		Whole   value.Decimal
		Any     any
		List    []float64
		Nested  map[string]value.Decimal
		Took    time.Duration
	}
	d := value.NewDecimal(1990, 2)
	encoded, err := AppendAny(nil, map[string]any{"Price": d, "Heat": d, "Exact": d, "Pointer": d, "Whole": 3, "Any": d, "List": []any{d, 1}, "Nested": map[string]any{"a": d}, "Took": time.Second})
	want := order{19.9, 19.9, d, &d, value.NewDecimal(3, 0), 19.9, []float64{19.9, 1}, map[string]value.Decimal{"a": d}, time.Second}
	for range 2 {
		var got order
		if err != nil || Decode(encoded, &got) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v", got, Decode(encoded, &got))
		}
		encoded, err = AppendAny(nil, got)
	}
	var narrow float32
	if err := Decode(AppendDuration(nil, 5), &narrow); err != nil || narrow != 5 {
		t.Errorf("got %v, %v", narrow, err)
	}
	if err := Decode(AppendString(nil, "abc"), &d); err == nil {
		t.Error("text decodes as a decimal")
	}
}

func TestATimeKeepsItsOffsetWhereverItIs(t *testing.T) {
	type document map[string]any
	type visit struct {
		At      time.Time
		Pointer *time.Time
		Any     any
		Map     map[string]any
		Named   document
		List    []time.Time
	}
	rapid.Check(t, func(t *rapid.T) {
		at := time.Unix(rapid.Int64Range(-62e9, 253e9).Draw(t, "seconds"), rapid.SampledFrom([]int64{0, 1, 999999999}).Draw(t, "nanos"))
		at = at.In(value.FixedZone(rapid.SampledFrom([]int{0, 3600, -12600, 561}).Draw(t, "offset")))
		want := visit{at, &at, at, map[string]any{"at": at}, document{"at": at}, []time.Time{at}}
		encoded, err := AppendAny(nil, want)
		var got visit
		if err != nil || Decode(encoded, &got) != nil || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("got %v, %v", got, err)
		}
		var alone time.Time
		if err := Decode(AppendTime(nil, at), &alone); err != nil || alone.String() != at.String() {
			t.Fatalf("got %v, %v", alone, err)
		}
		if library, _ := msgpack.Marshal(at); !bytes.Equal(AppendTime(nil, at.UTC()), library) || !bytes.Equal(AppendTime(nil, at.Local()), library) {
			t.Fatal("a time with no offset is not written as the library writes it")
		}
	})
}

func TestATimeDecodesAlikeAloneAndInAStruct(t *testing.T) {
	at := time.Date(2025, 3, 1, 9, 0, 0, 0, value.FixedZone(3600))
	farOff := time.Date(20000, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		from any
		want time.Time
		ok   bool
	}{{nil, time.Time{}, true}, {"2025-03-01 09:00+01", at, true}, {at.UnixMilli(), at.UTC(), true}, {farOff, farOff, true}, {at.Unix(), time.Time{}, false}, {"soon", time.Time{}, false}} {
		var alone time.Time
		encoded, _ := AppendAny(nil, c.from)
		if err := Decode(encoded, &alone); (err == nil) != c.ok || alone.String() != c.want.String() {
			t.Errorf("%v is %v, %v", c.from, alone, err)
		}
		var record struct{ At time.Time }
		encoded, _ = AppendAny(nil, map[string]any{"At": c.from})
		if err := Decode(encoded, &record); (err == nil) != c.ok || record.At.String() != c.want.String() {
			t.Errorf("in a struct, %v is %v, %v", c.from, record.At, err)
		}
	}
}

func TestAProgramsOwnUseOfTheLibraryIsUnchanged(t *testing.T) {
	type record struct {
		At  time.Time
		Map map[string]any
	}
	at := time.Unix(5, 0).In(time.FixedZone("", 3600))
	var buf bytes.Buffer
	if err := msgpack.NewEncoder(&buf).SetSortMapKeys(true).Encode(record{at, map[string]any{"b": 1, "a": nil}}); err != nil || buf.String() != "\x82\xa2At\xd6\xff\x00\x00\x00\x05\xa3Map\x82\xa1a\xc0\xa1b\x01" {
		t.Errorf("got %q, %v", buf.String(), err)
	}
	var got record
	if err := msgpack.Unmarshal(buf.Bytes(), &got); err != nil || !got.At.Equal(at) || got.At.Location() != time.Local {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestScalarsAllocateNothing(t *testing.T) {
	buf := make([]byte, 0, 100)
	for _, encoded := range [][]byte{encodedDecimal("19.99"), encodedDecimal("0.1234567890123456789"), AppendTime(nil, time.Unix(5, 6).In(time.FixedZone("", 19800))), AppendDuration(nil, 5)} {
		if n := testing.AllocsPerRun(20, func() { buf = AppendKey(AppendScalar(buf[:0], ToScalar(encoded)), encoded) }); n > 0 || !bytes.HasPrefix(buf, encoded) {
			t.Errorf("%v takes %v allocations, and gives %x", ToExact(encoded), n, buf)
		}
	}
}
