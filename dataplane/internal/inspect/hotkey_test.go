package inspect

import (
	"fmt"
	"testing"
	"time"

	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

func TestAHotKeyIsShownAsItCame(t *testing.T) {
	noon := time.Date(2026, 7, 1, 12, 0, 0, 0, value.FixedZone(7200))
	var s KeySampler
	for range 50 {
		s.Add(1, [][]byte{wire.AppendDecimal(nil, value.NewDecimal(150, 2)), wire.AppendTime(nil, noon)}, []int{0, 1})
		s.Add(1, [][]byte{wire.AppendFloat(nil, 1.5), wire.AppendTime(nil, noon.UTC())}, []int{0, 1})
	}
	for range 2 {
		if hot := s.Hottest(); fmt.Sprint(hot.Key) != `[1.50 "2026-07-01T12:00:00+02:00"]` || hot.Share != 1 {
			t.Errorf("got %+v", hot)
		}
	}
}
