package jsonrow_test

import (
	"fmt"

	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func ExampleDecoder() {
	fields := []string{"id", "user.name", "absent"}
	decoder, _ := jsonrow.NewDecoder(fields)
	d, _ := jobtest.BoltFunc(func(in topology.Tuple, out topology.Output) error {
		if err := decoder.Parse(in.Bytes("line")); err != nil {
			return topology.BadRecord(err)
		}
		decoder.AddTo(out.Row()).Emit()
		return nil
	}, jobtest.From("lines", "line"), jobtest.Fields(fields...))
	defer d.Close()
	d.Feed(`{"id": 18446744073709551615, "user": {"name": "Ada"}}`)
	fmt.Println(jobtest.Values(d.Take()))
	// Output: [[18446744073709551615 Ada <nil>]]
}
