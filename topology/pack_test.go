package topology_test

import (
	"fmt"
	"testing"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func TestSomeValuesArePackedAndUnpackedWithNoAllocation(t *testing.T) {
	unpacker := topology.NewUnpacker([]string{"c", "none", "a"})
	d, err := jobtest.BoltFunc(func(in topology.Tuple, _ topology.Output) (err error) {
		var packed []byte
		var got topology.Tuple
		allocations := testing.AllocsPerRun(10, func() {
			packed = in.AppendPacked(packed[:0], 2, -1, 0)
			got, err = unpacker.Unpack(packed)
		})
		if text := fmt.Sprint(got); text != `{c=[1 2] none=<nil> a="x"}` || allocations > 0 {
			t.Errorf("got %s with %v allocations", text, allocations)
		}
		for _, wrong := range [][]byte{nil, packed[:len(packed)-1], in.AppendPacked(packed, 1)} {
			if _, err := unpacker.Unpack(wrong); err == nil {
				t.Errorf("%x was unpacked", wrong)
			}
		}
		return err
	}, jobtest.From("in", "a", "b", "c"))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	if err := d.Feed("x", 7, []int{1, 2}).Err(); err != nil {
		t.Error(err)
	}
}
