package wire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"
)

func encode(t interface{ Fatalf(string, ...any) }, v any) []byte {
	b, err := AppendAny(nil, v)
	if err != nil {
		t.Fatalf("%#v: %v", v, err)
	}
	return b
}

// values draws what ToAny returns.
func values(depth int) *rapid.Generator[any] {
	long := rapid.Custom(func(t *rapid.T) string {
		return string(bytes.Repeat([]byte("x"), rapid.SampledFrom([]int{31, 32, 255, 256, 65535, 65536}).Draw(t, "length")))
	})
	kinds := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Int64().AsAny(), rapid.Uint64Min(math.MaxInt64 + 1).AsAny(),
		rapid.Float64().AsAny(), rapid.String().AsAny(), long.AsAny(), rapid.SliceOf(rapid.Byte()).AsAny(),
		rapid.Map(rapid.Int64Range(0, 1<<62), func(n int64) any { return time.Unix(0, n).UTC() }),
	}
	if depth > 0 {
		kinds = append(kinds, rapid.SliceOfN(values(depth-1), 0, 20).AsAny(), rapid.MapOfN(rapid.String(), values(depth-1), 0, 20).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func TestValuesAgreeWithTheLibraryBothWays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := values(2).Draw(t, "value")
		ours := encode(t, v)
		var decoded any
		if err := msgpack.Unmarshal(ours, &decoded); err != nil {
			t.Fatalf("the library refuses %x: %v", ours, err)
		}
		theirs, _ := msgpack.Marshal(decoded)
		for _, b := range [][]byte{ours, theirs} {
			if n, err := Size(append(b, 0xc1)); err != nil || n != len(b) || !reflect.DeepEqual(ToAny(b), v) {
				t.Fatalf("%x has size %d (%v) and gives %#v", b, n, err, ToAny(b))
			}
			if _, err := Size(b[:len(b)-1]); err == nil {
				t.Fatalf("%x passes without its last byte", b)
			}
		}
		if !bytes.Equal(AppendKey(nil, ours), AppendKey(nil, theirs)) {
			t.Fatalf("%x and %x are different keys", ours, theirs)
		}
	})
}

func TestEqualValuesAreOneKey(t *testing.T) {
	wide, _ := msgpack.Marshal(int64(1))
	groups := [][][]byte{
		{encode(t, 1), encode(t, int8(1)), encode(t, uint64(1)), encode(t, 1.0), encode(t, float32(1)), wide},
		{encode(t, 0), encode(t, math.Copysign(0, -1))},
		{encode(t, uint64(1<<63)), encode(t, float64(1<<63))},
		{encode(t, math.NaN()), encode(t, -math.NaN())},
		{encode(t, 1.5)},
		{encode(t, "1"), {0xd9, 1, '1'}},
		{encode(t, []int{1, 2}), encode(t, []any{1.0, uint8(2)})},
		{encode(t, map[string]int{"A": 1, "B": 2}), encode(t, struct{ B, A float64 }{2, 1})},
	}
	seen := map[string]int{}
	for i, group := range groups {
		for _, value := range group {
			seen[string(AppendKey(nil, value))] = i
		}
		if len(seen) != i+1 {
			t.Fatalf("after group %d the keys are %x", i, seen)
		}
	}
}

// State will be stored by key group, so these must never change.
func TestTheKeyHashIsFixed(t *testing.T) {
	var got string
	for _, v := range []any{"word", 1, -300, 2.5, nil, []any{"a", true}, map[string]int{"b": 1, "a": 2}, "sixteen letters!"} {
		key := AppendKey(nil, encode(t, v))
		got += fmt.Sprintf("%x:%d ", key, Owner(HashKey(key), KeyGroups))
	}
	if want := "a4776f7264:2077 01:2274 d1fed4:3406 cb4004000000000000:3423 c0:3854 92a161c3:3853 df00000002a16102a16201:2820 b07369787465656e206c65747465727321:1073 "; got != want {
		t.Fatalf("got %q", got)
	}
}

func TestShortKeysSpreadEvenlyWhateverFollowsThem(t *testing.T) {
	for name, key := range map[string]func(int) []byte{
		"numbers":   func(i int) []byte { return AppendInt(nil, int64(i)) },
		"multiples": func(i int) []byte { return AppendInt(nil, int64(i)<<20) },
		"ids":       func(i int) []byte { return AppendString(nil, fmt.Sprintf("customer-%06d", i)) },
	} {
		var tasks [16]int
		for i := range 16_000 {
			k := key(i)
			if followed := append(slices.Clone(k), "some more bytes."...)[:len(k)]; HashKey(followed) != HashKey(slices.Clip(k)) {
				t.Fatalf("the hash of %x depends on what follows it", k)
			}
			tasks[Owner(HashKey(k), len(tasks))]++
		}
		if slices.Min(tasks[:]) < 880 || slices.Max(tasks[:]) > 1120 {
			t.Errorf("%s: %v", name, tasks)
		}
	}
}

func TestNumbersConvertOnlyWhenExact(t *testing.T) {
	for _, c := range []struct {
		v             any
		isInt, isUint bool
	}{{-1, true, false}, {uint64(math.MaxUint64), false, true}, {2.0, true, true}, {2.5, false, false}, {1e19, false, true}, {1e30, false, false}, {"2", false, false}} {
		_, isInt := ToInt(encode(t, c.v))
		if _, isUint := ToUint(encode(t, c.v)); isInt != c.isInt || isUint != c.isUint {
			t.Errorf("%v: int %v, uint %v", c.v, isInt, isUint)
		}
	}
}

func TestHostileValuesAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		b    []byte
		want error
	}{
		"huge array":   {[]byte{0xdd, 0xff, 0xff, 0xff, 0xff}, ErrMalformed},
		"huge map":     {[]byte{0xdf, 0xff, 0xff, 0xff, 0xff, 1, 1}, ErrMalformed},
		"huge string":  {[]byte{0xdb, 0xff, 0xff, 0xff, 0xff, 'a'}, ErrMalformed},
		"unused code":  {[]byte{0xc1}, ErrMalformed},
		"deep nesting": {bytes.Repeat([]byte{0x91}, 4<<20), ErrTooDeep},
	} {
		if _, err := Size(c.b); !errors.Is(err, c.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzValue(f *testing.F) {
	for _, seed := range []string{"01", "a3616263", "9201cb3ff8000000000000", "82a16201a161c0", "d6ff00000001", "c70301010203", "8101c3"} {
		b, _ := hex.DecodeString(seed)
		f.Add(b)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		n, err := Size(b)
		if err != nil {
			return
		}
		if err := msgpack.NewDecoder(bytes.NewReader(b[:n])).Skip(); err != nil {
			t.Fatalf("the library refuses %x: %v", b[:n], err)
		}
		ToAny(b[:n])
		key := AppendKey(nil, b[:n])
		if !Holds(key, 1) || !bytes.Equal(AppendKey(nil, key), key) {
			t.Fatalf("%x has the key %x, which is not canonical", b[:n], key)
		}
	})
}
