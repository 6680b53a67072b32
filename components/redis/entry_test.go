package redis

import (
	"testing"

	"github.com/galestream/gale/topology"
)

// notes is a task that keeps the last note of each field.
type notes struct {
	topology.Task
	last map[string]topology.Presence
}

func (n notes) NoteField(field string, p topology.Presence) { n.last[field] = p }

func TestAFieldThatNoEntryHasIsNotedWithTheNearest(t *testing.T) {
	for format, entry := range map[string]map[string]any{
		"text": {"note": "", "amount": "5"},
		"json": {"data": `{"note":null,"amount":5}`},
	} {
		task := notes{last: map[string]topology.Presence{}}
		d, err := newEntryDecoder(task, Spout{Format: format, Fields: []string{"note", "amout"}})
		if err == nil {
			err = d.parse(entry)
		}
		if typo := task.last["amout"]; err != nil || len(task.last) != 2 || !task.last["note"].Found || typo.Found || typo.Nearest != "amount" {
			t.Errorf("the format %s noted %+v, with the error %v", format, task.last, err)
		}
	}
}
