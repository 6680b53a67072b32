package window

import (
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/topology"
)

// A cell is what a key has in a pane, but for what is in the columns' own tables. Each size of cell has a type, with no
// pointer in it, and the interfaces here hide which.
//
// The name of a table of cells ends with a tag for each slot. So after an update that changes the aggregates, a task
// can tell whose the stored slots are. It moves them to the columns' tables.

// maxSlots is as many tags as a state's name has room for.
const maxSlots = 6

// cellTypes has, for each number of slots, a type with at least so many. It is a stored format.
var cellTypes = [maxSlots + 1]cellType{
	cellsOf[[1]slot]{}, cellsOf[[1]slot]{}, cellsOf[[2]slot]{}, cellsOf[[4]slot]{}, cellsOf[[4]slot]{}, cellsOf[[6]slot]{}, cellsOf[[6]slot]{},
}

type cellType interface {
	openShared(a *aggregator, name string) sharedCells
	openOwn(a *aggregator, name string) ownCells
	// migrateShared and migrateOwn are topology.MigrateTable.
	migrateShared(a *aggregator, name string, use func(key topology.Tuple, pane int64, slots []slot))
	migrateOwn(a *aggregator, name string, use func(key topology.Tuple, pane int64, e extent, slots []slot))
}

// sharedCells is the cells of panes that all keys share.
type sharedCells interface {
	at(key topology.Tuple, pane int64) []slot
	// appendClosing appends the slots of each pane of the window that is being closed.
	appendClosing(slots []slot) []slot
}

// ownCells is the cells of panes that are each key's own.
type ownCells interface {
	at(key topology.Tuple, pane int64) (*extent, []slot)
	// get appends a cell's slots. If there is none, the extent is empty.
	get(key topology.Tuple, pane int64, slots []slot) (extent, []slot)
	// after returns the extent of the first cell whose pane is later than one.
	after(key topology.Tuple, pane int64) extent
	delete(key topology.Tuple, pane int64)
}

// extent is the times of the window that a cell's tuples would make by themselves.
type extent struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
	// Merged is the length of the panes that a session's first has taken in.
	Merged int64 `json:"merged,omitempty"`
}

func (e *extent) isEmpty() bool { return e.Start == e.End }

func (e *extent) cover(start, end int64) {
	if e.isEmpty() {
		e.Start, e.End = start, end
	}
	e.Start, e.End = min(e.Start, start), max(e.End, end)
}

// newSharedCells returns nil for a Fold. Other bolts have cells even with no slots, since a window that has had only
// nil, or only aggregates that an update has removed, is not empty.
func newSharedCells(a *aggregator) sharedCells {
	const kind = "slots"
	// Older versions had no slots, and listed each key's panes here.
	listed := a.StateName("panes")
	if a.custom {
		topology.DropState(a.task, listed)
		return nil
	}
	cells := cellTypes[len(a.tags)].openShared(a, a.cellsName(kind, a.tags))
	for _, tags := range a.otherTags(kind) {
		cellTypes[len(tags)].migrateShared(a, a.cellsName(kind, tags), func(key topology.Tuple, pane int64, slots []slot) {
			cells.at(key, pane)
			a.unpack(key, pane, tags, slots)
		})
	}
	topology.MigrateTable(a.task, listed, func(key topology.Tuple, pane int64, _ struct{}) error {
		cells.at(key, pane)
		return nil
	})
	return cells
}

// newOwnCells takes a kind of at most five letters. home says under which pane the columns' tables have a cell.
func newOwnCells(a *aggregator, kind string, home func(pane int64, e extent) int64) ownCells {
	cells := cellTypes[len(a.tags)].openOwn(a, a.cellsName(kind, a.tags))
	for _, tags := range a.otherTags(kind) {
		cellTypes[len(tags)].migrateOwn(a, a.cellsName(kind, tags), func(key topology.Tuple, pane int64, e extent, slots []slot) {
			moved, _ := cells.at(key, pane)
			*moved = e
			a.unpack(key, home(pane, e), tags, slots)
		})
	}
	return cells
}

// migrateTimes passes on what older versions had in place of a key's own cells: the times of each pane's first and
// last tuple.
func migrateTimes(a *aggregator, use func(key topology.Tuple, pane, first, last int64)) {
	type times struct {
		First int64 `json:"first"`
		Last  int64 `json:"last"`
	}
	topology.MigrateTable(a.task, a.StateName("panes"), func(key topology.Tuple, pane int64, old times) error {
		use(key, pane, old.First, old.Last)
		return nil
	})
}

var cellsName = regexp.MustCompile(`^[a-z]+-[0-9a-f]{8}_([0-9a-f]{8})*$`)

func (a *aggregator) cellsName(kind string, tags []string) string {
	return a.StateName(kind) + "_" + strings.Join(tags, "")
}

// otherTags lists the tags of each table of cells that other aggregates have stored. A Fold leaves those unopened, so
// that the task refuses to lose them.
func (a *aggregator) otherTags(kind string) (lists [][]string) {
	for _, name := range topology.UnopenedStates(a.task) {
		joined, ok := strings.CutPrefix(name, a.cellsName(kind, nil))
		if !ok || a.custom {
			continue
		}
		var tags []string
		for tag := range slices.Chunk([]byte(joined), pane.HashSize) {
			tags = append(tags, string(tag))
		}
		lists = append(lists, tags)
	}
	return lists
}

// unpack moves stored slots to the tables of their columns, if the bolt still has those.
func (a *aggregator) unpack(key topology.Tuple, pane int64, tags []string, slots []slot) {
	for i, tag := range tags {
		if c, ok := a.byTag[tag]; ok {
			c.unpack(key, pane, slots[i])
		}
	}
}

type slotArray interface {
	[1]slot | [2]slot | [4]slot | [6]slot
}

func slotsIn[S slotArray](array *S) []slot { return unsafe.Slice(&(*array)[0], len(*array)) }

type cellsOf[S slotArray] struct{}

func (cellsOf[S]) openShared(a *aggregator, name string) sharedCells {
	return &sharedCellsOf[S]{state: topology.NewPaneState[S](a.shared, name), used: len(a.tags)}
}

func (cellsOf[S]) openOwn(a *aggregator, name string) ownCells {
	return ownCellsOf[S]{topology.NewTable[int64, ownCell[S]](a.task, name), len(a.tags)}
}

func (cellsOf[S]) migrateShared(a *aggregator, name string, use func(topology.Tuple, int64, []slot)) {
	topology.MigrateTable(a.task, name, func(key topology.Tuple, pane int64, slots S) error {
		use(key, pane, slotsIn(&slots))
		return nil
	})
}

func (cellsOf[S]) migrateOwn(a *aggregator, name string, use func(topology.Tuple, int64, extent, []slot)) {
	topology.MigrateTable(a.task, name, func(key topology.Tuple, pane int64, c ownCell[S]) error {
		use(key, pane, c.Extent, slotsIn(&c.Slots))
		return nil
	})
}

type sharedCellsOf[S slotArray] struct {
	state *topology.PaneState[S]
	used  int
}

func (c *sharedCellsOf[S]) at(key topology.Tuple, pane int64) []slot {
	return slotsIn(c.state.At(key, pane))
}

func (c *sharedCellsOf[S]) appendClosing(slots []slot) []slot {
	for _, array := range c.state.Closing() {
		for i := range c.used {
			slots = append(slots, array[i])
		}
	}
	return slots
}

type ownCell[S slotArray] struct {
	Extent extent `json:"extent"`
	Slots  S      `json:"slots"`
}

type ownCellsOf[S slotArray] struct {
	table *topology.Table[int64, ownCell[S]]
	used  int
}

func (c ownCellsOf[S]) at(key topology.Tuple, pane int64) (*extent, []slot) {
	cell := c.table.At(key, pane)
	return &cell.Extent, slotsIn(&cell.Slots)
}

func (c ownCellsOf[S]) get(key topology.Tuple, pane int64, slots []slot) (extent, []slot) {
	cell, _ := c.table.Peek(key, pane)
	for i := range c.used {
		slots = append(slots, cell.Slots[i])
	}
	return cell.Extent, slots
}

func (c ownCellsOf[S]) after(key topology.Tuple, pane int64) extent {
	for _, cell := range c.table.From(key, pane+1) {
		return cell.Extent
	}
	return extent{}
}

func (c ownCellsOf[S]) delete(key topology.Tuple, pane int64) { c.table.Delete(key, pane) }
