// Package presence finds the listed fields that no record has, and the keys that are most like them.
package presence

import (
	"iter"

	"github.com/galestream/gale/topology"
)

// MaxKey is the length in bytes of the longest key that is compared with a field's name.
const MaxKey = 200

// The search for near keys has a budget, in units of about a nanosecond. It covers the first thousand or so ordinary
// records, and then a sample of them.
const (
	firstCredit     = 4 << 20
	creditPerRecord = 4
	// maxSearch is the most that the keys of one record may cost. Any more are passed over.
	maxSearch = 32 << 20
	// keyCost is that of reading a key, or of comparing one apart from its length.
	keyCost = 100
)

// Tracker tells a task which fields its records have. It is for one goroutine. A nil Tracker does nothing.
//
// For each record, call Found for the fields that it has, and then Search if Due says so.
type Tracker struct {
	task    topology.Task
	fields  []field
	listed  map[string]bool
	missing int
	credit  int
}

type field struct {
	name     name
	presence topology.Presence
}

// NewTracker returns a tracker of fields, which is nil if the task is.
func NewTracker(task topology.Task, fields []string) *Tracker {
	if task == nil {
		return nil
	}
	t := &Tracker{task: task, listed: map[string]bool{}, missing: len(fields), credit: firstCredit}
	for _, text := range fields {
		t.fields = append(t.fields, field{name: newName(text)})
		t.listed[text] = true
	}
	return t
}

// Found notes that the current record has the field at an index.
func (t *Tracker) Found(i int) {
	if t != nil && !t.fields[i].presence.Found {
		t.foundFirst(&t.fields[i])
	}
}

func (t *Tracker) foundFirst(f *field) {
	t.missing--
	f.presence = topology.Presence{Found: true}
	t.task.NoteField(f.name.text, f.presence)
}

// Due reports whether the current record is one to Search.
func (t *Tracker) Due() bool {
	if t == nil || t.missing == 0 {
		return false
	}
	t.credit += creditPerRecord
	return t.credit > 0
}

// Search looks among a record's keys for those nearest to the missing fields. A nested key is a path with dots. size
// is how many bytes must be read to list the keys.
func (t *Tracker) Search(keys iter.Seq[string], size int) {
	spent := 0
	for key := range keys {
		spent += keyCost
		if key != "" && len(key) <= MaxKey {
			spent += t.offer(newName(key))
		}
		if spent > maxSearch {
			break
		}
	}
	for _, f := range t.fields {
		if !f.presence.Found {
			spent += keyCost
			t.task.NoteField(f.name.text, f.presence)
		}
	}
	t.credit -= spent + size
}

// offer makes a key the nearest of each missing field that has none nearer, and returns what that cost.
func (t *Tracker) offer(key name) (cost int) {
	for i := range t.fields {
		f := &t.fields[i]
		if f.presence.Found {
			continue
		}
		cost += keyCost + 2*len(f.name.path)*len(key.path)
		p := f.name.compare(key, t.listed[key.text])
		if f.presence.Nearest == "" || p.Distance < f.presence.Distance || p.Distance == f.presence.Distance && p.Nearest < f.presence.Nearest {
			f.presence = p
		}
	}
	return cost
}
