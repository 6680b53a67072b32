package pane

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/galestream/gale/components/internal/graph"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

const (
	// Late names the stream of late tuples, and their counter.
	Late = "late"
	// Start is the field with the start of a result's window.
	Start = "start"
	// End is the field with its end.
	End = "end"
	// Results is the time setting for an input that is itself the results of windows.
	Results = "window"
)

// Input is what a bolt knows of one of its inputs.
type Input struct {
	topology.Source
	// Indexes has, for each field of the late stream, its index in this input or -1.
	Indexes []int

	// field has no name in processing time.
	field Field
	shift int64
}

// InputOf checks that a source has the time that the setting with this name gives, if it names one.
func InputOf(source topology.Source, name, field string) (Input, error) {
	switch {
	case field == "" || slices.Contains(source.Available, field):
		return Input{Source: source, field: Field{Name: field}}, nil
	case field == Results && slices.Contains(source.Available, End):
		// The end is not part of its window, and the start is behind the watermark by the time the result comes.
		return Input{Source: source, field: Field{Name: End}, shift: -1}, nil
	case field == Results:
		return Input{}, setting.Errorf(name, "%q is for the results of windows, which have the field %q, but %s emits %q", Results, End, source.From, source.Available)
	}
	return Input{}, setting.CheckField([]topology.Source{source}, name, field)
}

// Timing says which time the input goes by, for a Declaration.StateShape.
func (in Input) Timing() string {
	if in.field.Name == "" {
		return "in processing time"
	}
	return "in event time"
}

func (in *Input) timeOf(tuple topology.Tuple) int64 {
	return in.field.Of(tuple).Time().UnixMilli() + in.shift
}

// Intake gives the time of a bolt's tuples, and handles those that are late.
type Intake struct {
	Inputs []Input

	task   topology.Task
	layout string
	// present is the latest processing time seen, which keeps a clock that is set back from reopening a window.
	present  int64
	late     *topology.Counter
	lateRead bool
}

// NewIntake returns a task's Intake. The grid and the other settings are those that give the bolt's state its meaning.
func NewIntake(task topology.Task, inputs []Input, grid Grid, settings ...string) *Intake {
	layout := List(append([]string{grid.setting()}, settings...)...)
	return &Intake{Inputs: inputs, task: task, layout: layout, late: task.Counter(Late), lateRead: graph.IsRead(task, Late)}
}

// Clock is the time that the bolt goes by.
func (k *Intake) Clock() topology.Clock { return k.Inputs[0].field.Name != "" }

// StateName names one of the bolt's states. No other layout can misread it.
func (k *Intake) StateName(kind string) string {
	return StateName(kind, k.layout, strconv.FormatBool(bool(k.Clock())))
}

// Timers is topology.NewTimers on the bolt's clock.
func (k *Intake) Timers(name string, fire func(key topology.Tuple, at int64, out topology.Output) error) *topology.Timers {
	return topology.NewTimers(k.task, k.StateName(name), k.Clock(), func(key topology.Tuple, at time.Time, out topology.Output) error {
		k.present = max(k.present, at.UnixMilli())
		return fire(key, at.UnixMilli(), out)
	})
}

// Index returns which of the inputs a tuple came from.
func (k *Intake) Index(in topology.Tuple) int {
	for i := len(k.Inputs) - 1; i > 0; i-- {
		if k.Inputs[i].From == in.Source() && k.Inputs[i].Stream == in.Stream() {
			return i
		}
	}
	return 0
}

// Time returns a tuple's time, and how far the bolt's time has come: the windows that end at or before that are closed.
func (k *Intake) Time(in topology.Tuple) (t, now int64) {
	if input := &k.Inputs[k.Index(in)]; input.field.Name != "" {
		return input.timeOf(in), k.task.Watermark().UnixMilli()
	}
	k.present = max(k.present, k.task.Now().UnixMilli())
	return k.present, k.present
}

// TimeIn is Time for a bolt whose windows are closed by panes.
func (k *Intake) TimeIn(in topology.Tuple, panes *topology.Panes) (t, now int64) {
	if input := &k.Inputs[k.Index(in)]; input.field.Name != "" {
		return input.timeOf(in), panes.Now(in)
	}
	k.present = max(k.present, k.task.Now().UnixMilli(), panes.Now(in))
	return k.present, k.present
}

// Late counts a tuple that no window can take, and emits it on the late stream. If nothing reads that, it returns
// the error that makes a dead letter of it, which is not retried and so not counted again.
func (k *Intake) Late(in topology.Tuple, out topology.Output) error {
	k.late.Add(1)
	input := &k.Inputs[k.Index(in)]
	if k.lateRead {
		graph.CopyFields(out.Stream(Late).Row(), in, input.Indexes...).Emit()
		return nil
	}
	t, now := k.Time(in)
	remedy := "raise the lag of event_time upstream by that much"
	if input.field.Name == Start && slices.Contains(input.Available, End) {
		remedy = "set time: " + Results + " if it is the result of a window, or " + remedy
	}
	return topology.BadRecord(fmt.Errorf("the tuple is late: its time, %s, is %v behind the watermark, and its window has closed; %s, or have a bolt read the stream %q of %s",
		Time(t).Format(time.RFC3339Nano), Time(now).Sub(Time(t)), remedy, Late, k.task.Component()))
}
