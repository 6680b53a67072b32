package segment

import (
	"slices"

	"github.com/galestream/gale/internal/state"
)

// tombstones is the range tombstones of one table. Each has an age, and deletes the records of a lower one.
type tombstones struct {
	bySub map[string][]tombstone
	// lengths has those of the keys of bySub, and newest is the highest age.
	lengths []int
	newest  int
}

type tombstone struct {
	groups state.Groups
	age    int
}

func (t *tombstones) add(r *state.Record, age int) {
	if t.bySub == nil {
		t.bySub = map[string][]tombstone{}
	}
	t.bySub[string(r.Sub)] = append(t.bySub[string(r.Sub)], tombstone{r.Drops, age})
	if !slices.Contains(t.lengths, len(r.Sub)) {
		t.lengths = append(t.lengths, len(r.Sub))
	}
	t.newest = max(t.newest, age)
}

func (t *tombstones) deletes(r *Record, age int) bool { return age < t.newest && t.find(r, age) }

func (t *tombstones) find(r *Record, age int) bool {
	group := groupOf(r.rank)
	for _, length := range t.lengths {
		if length > len(r.Sub) {
			continue
		}
		for _, found := range t.bySub[string(r.Sub[:length])] {
			if found.age > age && found.groups.From <= group && group < found.groups.To {
				return true
			}
		}
	}
	return false
}
