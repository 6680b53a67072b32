package wire

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/galestream/gale/topology/value"
)

type reading struct {
	Name    string `json:"name,omitempty"`
	Int     int
	Int32   int32   `msgpack:"i32" json:"other"`
	Uint64  uint64  `json:"u64,omitempty"`
	Uint32  uint32  `json:"u32"`
	Float   float64 `json:"float,omitempty"`
	Bool    bool    `json:",omitempty"`
	At      time.Time
	Price   value.Decimal
	Skipped chan int `json:"-"`
}

func TestOnlyPlainStructsOfScalarsAreFlat(t *testing.T) {
	type level string
	for _, v := range []any{
		7, (*reading)(nil), time.Time{}, value.Decimal{}, struct{ L level }{}, struct{ reading }{}, struct{ N []int }{}, struct{ hidden int }{},
		struct {
			N int `msgpack:"n,alias:m"`
		}{},
		struct {
			_msgpack struct{} `msgpack:",as_array"`
			N        int
		}{},
	} {
		if _, flat := flatOf(v); flat != nil {
			t.Errorf("%T is flat", v)
		}
	}
	if _, flat := flatOf(struct{ A, B, C, D, E, F, G, H, I, J, K, L, M, N, O, P int }{}); flat == nil {
		t.Error("a wide struct is not flat")
	}
	if _, flat := flatOf(new(reading)); len(flat) != 9 {
		t.Errorf("got %v", flat)
	}
}

func TestFlatStructsAreDecodedAndEncodedAsTheLibraryDoes(t *testing.T) {
	keys := []string{"name", "Int", "i32", "u64", "u32", "float", "Bool", "At", "Price", "other", "Skipped"}
	items := []any{
		"text", 5, -5, uint64(math.MaxUint64), 1 << 40, math.Copysign(0, -1), true, time.Unix(1e9, 5).In(time.FixedZone("", 3600)), value.NewDecimal(150, 2),
		"", 0, nil, []byte("bytes"), 2.5, 3.0, float32(0.1), time.Second, []any{1}, "2030-01-31", math.MinInt64,
	}
	random, quick := rand.New(rand.NewPCG(1, 0)), 0
	for range 20_000 {
		entries := random.IntN(5)
		encoded := appendMapHeader(nil, entries)
		for range entries {
			key := random.IntN(len(keys))
			item := items[key]
			if random.IntN(3) == 0 {
				item = items[random.IntN(len(items))]
			}
			encoded, _ = AppendAny(AppendString(encoded, keys[key]), item)
		}
		var got, want reading
		err, wantErr := Decode(encoded, &got), decodeByLibrary(encoded, &want)
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("%v gives %+v, %v; want %+v, %v", ToExact(encoded), got, err, want, wantErr)
		}
		if s, flat := flatOf(new(reading)); flat.decode(encoded, s) {
			quick++
		}
		ours, _ := AppendAny(nil, got)
		if theirs, _ := appendByLibrary(nil, got); !bytes.Equal(ours, theirs) {
			t.Fatalf("%+v gives %x; want %x", got, ours, theirs)
		}
	}
	if quick < 2000 {
		t.Fatalf("only %d were decoded without the library", quick)
	}
}
