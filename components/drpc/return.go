package drpc

import (
	"fmt"
	"slices"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

// errorField is where a Return looks for the cause of a failure.
const errorField = "error"

// Return hands results to their callers. It reads by position, as Storm's ReturnResults does: the result,
// and then the request's return_info. A result that is not text is given as JSON, and only a request's
// first result counts.
//
// If the input has a field called error, any value there but nil or "" fails the request, and is what its
// caller is told.
type Return struct{}

// About describes it for `gale components`.
func (Return) About() string {
	return "Answers a DRPC call. It reads the result and then return_info, by position."
}

// Declare implements topology.BoltType.
func (Return) Declare(inputs []topology.Source) (topology.Declaration, error) {
	for i, in := range inputs {
		fields := in.Available
		if len(fields) < 2 || fields[1] != ReturnInfo && slices.Contains(fields, ReturnInfo) || slices.Contains(fields[:2], errorField) {
			return topology.Declaration{}, setting.InputErrorf(i, "", "%s emits %q; its first field must be the result, and its second the request's %s", in.From, fields, ReturnInfo)
		}
	}
	return topology.Declaration{}, nil
}

// OpenBolt implements topology.BoltType.
func (Return) OpenBolt(task topology.Task) (topology.Bolt, error) { return returner{task}, nil }

type returner struct{ task topology.Task }

func (r returner) Execute(in topology.Tuple, _ topology.Output) error {
	id, _ := in.At(1).Any().(string)
	if _, ok := spoutOf(id); !ok {
		return fmt.Errorf("%s emitted %.80q where a request's %s belongs", in.Source(), fmt.Sprint(in.At(1)), ReturnInfo)
	}
	if i := slices.Index(in.Fields(), errorField); i >= 0 && !in.At(i).IsNil() && in.At(i).Any() != "" {
		fail(r.task, id, in.Source(), fmt.Errorf("%v", in.At(i).Exact()))
	} else if text, err := resultText(in.At(0)); err != nil {
		fail(r.task, id, in.Source(), err)
	} else {
		reply{id: id, text: text}.send(r.task)
	}
	return nil
}
