package topology_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

var withBody = []jobtest.Option{
	jobtest.Stateful(), jobtest.Read(topology.Input{From: "in", Grouping: topology.ByFields, Fields: []string{"key"}}, "key", "body"), jobtest.Fields("text"),
}

// opaque can be copied only through its own methods.
type opaque struct{ data []byte }

func (o opaque) MarshalBinary() ([]byte, error)     { return o.data, nil }
func (o *opaque) UnmarshalBinary(data []byte) error { o.data = data; return nil }

type embedded struct{ Inner []byte }

type everything struct {
	embedded
	List    [][]byte
	Array   [1][]byte
	Map     map[string][]byte
	Pointer *[]byte
	Opaque  opaque
	Next    *everything
}

func everythingOf(b []byte) everything {
	return everything{embedded{b}, [][]byte{b}, [1][]byte{b}, map[string][]byte{"": b}, &b, opaque{b}, &everything{embedded: embedded{b}}}
}

func (e everything) String() string {
	return fmt.Sprintf("%s %s %s %s %s %s %s", e.Inner, e.List[0], e.Array[0], e.Map[""], *e.Pointer, e.Opaque.data, e.Next.Inner)
}

// keeping opens a bolt that keeps each body in every way, and given an empty one emits what it has.
func keeping(task topology.Task) (topology.Bolt, error) {
	set, at, keys := topology.NewState[[]byte](task, "set"), topology.NewState[[]byte](task, "at"), topology.NewState[[]byte](task, "keys")
	all, table := topology.NewState[everything](task, "all"), topology.NewTable[string, []byte](task, "table")
	pointers, reused := topology.NewState[*embedded](task, "pointers"), topology.NewState[[]byte](task, "reused")
	var scratch []byte
	return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
		body := in.Bytes("body")
		if len(body) == 0 {
			entry, _ := table.Get(in, "first")
			out.Emit(fmt.Sprintf("%s %s %s %s %s %v %s", *set.At(in), *at.At(in), entry, (*pointers.At(in)).Inner, *reused.At(in), *all.At(in), *keys.At(in)))
			return nil
		}
		set.Set(in, body)
		*at.At(in) = body
		table.Set(in, "first", body)
		table.Set(in, "second", body)
		all.Set(in, everythingOf(body))
		// A value may still be changed after Set, as one in a map may.
		fresh := new(embedded)
		pointers.Set(in, fresh)
		fresh.Inner = body
		scratch = append(scratch[:0], body...)
		reused.Set(in, scratch)
		for key := range set.All() {
			keys.Set(key, key.Bytes("key"))
		}
		if string(body) == "fail" {
			return errors.New("no")
		}
		return nil
	}), nil
}

func TestStateOwnsWhatItHolds(t *testing.T) {
	d := openBolt(t, keeping, withBody...)
	d.Feed("a", "one")
	d.Feed("b", "two")
	d.Feed("a", "fail")
	restored := openBolt(t, keeping, append(withBody, jobtest.Restored(checkpoint(t, d)))...)
	for _, d := range []*jobtest.BoltDriver{d, restored} {
		d.Feed("a", "")
		d.Feed("b", "")
		wantEmits(t, d, "[["+strings.Repeat("one ", 12)+"a] ["+strings.Repeat("two ", 12)+"b]]")
	}
}

func TestAValueThatCannotBeCopiedFailsTheCheckpoint(t *testing.T) {
	type ring struct{ Left, Right *ring }
	d := openBolt(t, func(task topology.Task) (topology.Bolt, error) {
		rings := topology.NewState[*ring](task, "rings")
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			r := new(ring)
			r.Left, r.Right = r, r
			rings.Set(in, r)
			return nil
		}), nil
	}, byKey...)
	d.Feed("a")
	if _, err := d.Checkpoint(); err == nil || !strings.Contains(err.Error(), "refers to itself") {
		t.Fatalf("got %v", err)
	}
}

func TestStateRefusesWhatItCouldNotOwnOrRestore(t *testing.T) {
	type dated struct {
		time.Time
		Total int
	}
	for want, use := range map[string]func(topology.Task){
		"topology.Value has a method that encodes it but none": func(t topology.Task) { topology.NewState[[]topology.Value](t, "s") },
		"of topology.Tuple is not exported":                    func(t topology.Task) { topology.NewState[topology.Tuple](t, "s") },
		"the field Total of topology_test.dated would be lost": func(t topology.Task) { topology.NewState[dated](t, "s") },
		"could not be restored":                                func(t topology.Task) { topology.NewState[struct{ *embedded }](t, "s") },
	} {
		_, err := jobtest.Bolt(func(t topology.Task) (topology.Bolt, error) { use(t); return topology.BoltFunc(nil), nil }, byKey...)
		wantFatal(t, err, want)
	}
}

func openBolt(t *testing.T, open func(topology.Task) (topology.Bolt, error), options ...jobtest.Option) *jobtest.BoltDriver {
	t.Helper()
	d, err := jobtest.Bolt(open, options...)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func checkpoint(t *testing.T, d *jobtest.BoltDriver) *jobtest.Checkpoint {
	t.Helper()
	saved, err := d.Checkpoint()
	if err != nil {
		t.Fatal(err)
	}
	return saved
}

func wantEmits(t *testing.T, d *jobtest.BoltDriver, want string) {
	t.Helper()
	if got := fmt.Sprint(jobtest.Values(d.Take())); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func wantFatal(t *testing.T, err error, want string) {
	t.Helper()
	if !topology.IsFatal(err) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}
