package control_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

func TestEveryRecordOfAKeyIsShownInWhateverOrderTheyCome(t *testing.T) {
	one, two := wire.AppendInt(nil, 1), wire.AppendInt(nil, 2)
	records := []state.Record{{Value: one}, {Sub: one, Value: two}, {Sub: slices.Concat(one, two), Value: one}}
	for range 2 {
		values := control.Values{}
		for _, r := range records {
			values.Add("list", r)
		}
		values.Add("value", state.Record{Value: two})
		if got, _ := json.Marshal(values); string(got) != `{"list":{"1":2,"1/2":1,"last":1},"value":2}` {
			t.Errorf("got %s", got)
		}
		slices.Reverse(records)
	}
}
