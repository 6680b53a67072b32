package fsm

import (
	"context"
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/galestream/gale/internal/control"
)

// firstFormatFields lists, a line for each struct that a type reaches, the JSON names of the fields with no since tag.
func firstFormatFields(t *testing.T, of reflect.Type, lines map[reflect.Type]string) {
	switch of.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		firstFormatFields(t, of.Elem(), lines)
		return
	}
	if _, seen := lines[of]; seen || of.Kind() != reflect.Struct {
		return
	}
	lines[of] = ""
	var names []string
	for _, field := range reflect.VisibleFields(of) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		first, _ := since(field)
		switch {
		case !field.IsExported() || field.Anonymous && name == "" || name == "-":
		case first > Format:
			t.Errorf("%v.%s is newer than Format", of, field.Name)
		case first > firstFormat && !strings.Contains(options, "omit"):
			t.Errorf("%v.%s needs omitempty or omitzero, or older formats would have it too", of, field.Name)
		case first <= firstFormat:
			names = append(names, name)
			firstFormatFields(t, field.Type, lines)
		}
	}
	slices.Sort(names)
	lines[of] = strings.Join(names, " ")
}

func TestEveryFieldThatTheFirstFormatLacksSaysSince(t *testing.T) {
	data, err := os.ReadFile("testdata/format-1-fields.txt")
	if err != nil {
		t.Fatal(err)
	}
	released, lines := strings.Split(string(data), "\n"), map[reflect.Type]string{}
	firstFormatFields(t, reflect.TypeFor[Command](), lines)
	for of, line := range lines {
		if !slices.Contains(released, line) {
			t.Errorf("%v has the fields [%s], which is not as released: tag a new field as format.go says, and remove none", of, line)
		}
	}
}

func (r *replica) Propose(_ context.Context, data []byte) ([]byte, error) {
	r.log = append(r.log, data)
	return r.Apply(r.Index()+1, data), nil
}

func (r *replica) Sync(context.Context) error { return nil }

func (*replica) FormatOf(node string) int { return map[string]int{"upgraded": Format}[node] }

// propose goes through Commit, and returns the format of the last entry too.
func (r *replica) propose(cmd Command) (Result, int) {
	result, err := r.Commit(context.Background(), r, r.now, cmd)
	var last Command
	if err == nil {
		err = json.Unmarshal(r.log[len(r.log)-1], &last)
	}
	if err != nil {
		r.t.Fatalf("%v", err)
	}
	return result, last.Format
}

func TestANewFormatIsUsedOnlyOnceEveryMemberKnowsIt(t *testing.T) {
	r := newReplica(t)
	for _, step := range []struct{ a, b, want int }{{Format, 0, 1}, {Format, Format, Format}, {Format, 0, Format}, {Format + 1, Format + 1, Format}} {
		_, members := r.propose(Command{Members: &Members{Nodes: []Node{{ID: "a", Format: step.a}, {ID: "b", Format: step.b}}}})
		_, other := r.propose(Command{SchedulerStatus: &SchedulerStatus{}})
		if stored := snapshotOf(r.State()).Format; members != step.want || other != step.want || stored != step.want {
			t.Fatalf("%+v: commands have the formats %d and %d, and a snapshot %d", step, members, other, stored)
		}
	}
}

func TestAnOlderFormatLeavesOutOptionalFieldsAndRefusesOthers(t *testing.T) {
	type part struct {
		Old      int
		Optional int `since:"2,optional"`
		Required int `since:"2"`
	}
	type whole struct {
		ByName map[string]part
		List   []*part
	}
	v := whole{map[string]part{"a": {Old: 1, Optional: 2}}, []*part{nil, {Old: 3, Optional: 4}}}
	if !downgrade(reflect.ValueOf(&v), 2) || v.ByName["a"].Optional != 2 {
		t.Fatalf("format 2 gave %+v", v)
	}
	if !downgrade(reflect.ValueOf(&v), 1) || v.ByName["a"] != (part{Old: 1}) || *v.List[1] != (part{Old: 3}) {
		t.Fatalf("format 1 gave %+v and %+v", v.ByName, v.List[1])
	}
	v.List[1].Required = 5
	if downgrade(reflect.ValueOf(&v), 1) {
		t.Fatal("a required field was let through")
	}
}

func TestOrdersSayWhenEveryNodeAndWorkerIsUpgraded(t *testing.T) {
	r := newReplica(t)
	r.propose(Command{Members: &Members{Nodes: []Node{{ID: "old"}}}})
	r.submit("job", true)
	job := r.bringUp("job")
	last := r.State().Orders(job.ID)
	want := func(upgraded bool) {
		t.Helper()
		orders := r.State().Orders(job.ID)
		if orders.Upgraded() != upgraded || orders.Index == last.Index || orders.Epoch != last.Epoch {
			t.Fatalf("the orders are %+v after %+v", orders, last)
		}
		last = orders
	}
	nodes := slices.Clone(r.State().Nodes)
	for i := range nodes {
		nodes[i].Format = Format
	}
	r.propose(Command{Members: &Members{Nodes: nodes}})
	want(false)
	for i, w := range job.Workers {
		again := &control.Register{Addr: w.Addr, PID: w.PID, Format: 2}
		r.propose(Command{FromWorker: &FromWorker{Identity: control.Identity{Topology: job.ID, Worker: w.ID, Incarnation: w.Incarnation}, Request: control.Request{Register: again}}})
		want(i == len(job.Workers)-1)
	}
}

func TestAnUnknownCommandStopsTheNode(t *testing.T) {
	for _, entry := range []string{`{"format":2,"hibernate":{"name":"job"}}`, `{"format":2,"kill":{"name":"job","gently":true}}`} {
		m := NewMachine()
		m.Apply(1, []byte(entry))
		select {
		case err := <-m.Broken():
			if !strings.Contains(err.Error(), "upgrade it") || m.Index() != 0 {
				t.Errorf("%s: %v, at index %d", entry, err, m.Index())
			}
		default:
			t.Errorf("%s was applied", entry)
		}
	}
}

func TestARefusalNamesOnlyTheNodesThatAreStillOld(t *testing.T) {
	r := newReplica(t)
	r.propose(Command{Members: &Members{Nodes: []Node{{ID: "upgraded", Name: "a"}, {ID: "leader", Name: "b"}}}}) // as an old leader records them
	result, _ := r.propose(Command{Resume: &Resume{Name: "job"}})
	wantRefusal(t, result, Conflict, "upgrade or remove b")
}

func TestACommandWaitsForTheLeaderToRecordTheLastUpgrade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t)
		r.propose(Command{Members: &Members{Nodes: []Node{{ID: "upgraded"}}}})
		done := make(chan Result)
		go func() {
			result, _ := r.propose(Command{Resume: &Resume{Name: "job"}})
			done <- result
		}()
		synctest.Wait()
		r.Apply(2, []byte(`{"format":2,"members":{"nodes":[{"id":"upgraded","format":2}]}}`))
		wantRefusal(t, <-done, NotFound, "job")
	})
}
