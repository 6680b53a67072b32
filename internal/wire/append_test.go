package wire

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/galestream/gale/topology/value"
)

func TestAppendGivesWhatTheBuiltinDoesAtAnyCapacity(t *testing.T) {
	text := []byte("abcdefghijklmnopqrstuvwxyz")
	for size := range len(text) {
		for room := range len(text) {
			for _, v := range [][]byte{text[:size], slices.Clip(text[:size])} {
				if got := Append(make([]byte, 1, 1+room), v); !bytes.Equal(got, append([]byte{0}, v...)) {
					t.Fatalf("%q, with room for %d, gives %q", v, room, got)
				}
			}
		}
	}
}

func TestToTimeAgreesWithTheParserAroundThePlainRange(t *testing.T) {
	for _, edge := range []int64{0, 1e9, 2101e8, 1.7e12, 1e13, -1.7e12} {
		for n := edge - 1; n <= edge+1; n++ {
			got, err := ToTime(AppendInt(nil, n))
			want, wantErr := new(value.TimeParser).Parse(value.OfInt(n))
			if !got.Equal(want) || got.Location() != time.UTC || (err == nil) != (wantErr == nil) {
				t.Errorf("%d gives %v, %v; want %v, %v", n, got, err, want, wantErr)
			}
		}
	}
}
