package frozen

import (
	"fmt"
	"strconv"

	"github.com/galestream/gale/topology"
)

// splitCount is the number of byte ranges that all the input, laid end to end, is cut into. Stored
// positions depend on it.
const splitCount = 256

const donePosition = "done"

// piece is the lines of one file that start within a range of bytes, or all those of a Whole file.
type piece struct {
	input
	from, to int64
}

// split is one range of the input, and how far it has been emitted.
type split struct {
	name   string
	pieces []piece
	// piece indexes the first that is unfinished.
	piece int
	// offset is the place after the last line emitted from that piece: in bytes from the start of the
	// file, or in lines for a Whole file.
	offset int64
}

// divide returns splitCount splits, some of which may be empty. A Whole file goes to the one that holds
// its middle.
func divide(id string, inputs []input) []*split {
	splits := make([]*split, splitCount)
	for i := range splits {
		splits[i] = &split{name: id + "/" + strconv.Itoa(i)}
	}
	var total, start int64
	for _, in := range inputs {
		total += in.Size
	}
	for _, in := range inputs {
		for from := int64(0); from < in.Size; {
			i, to := (start+in.Size/2)*splitCount/total, in.Size
			if !in.Whole {
				i = (start + from) * splitCount / total
				to = min(to, ((i+1)*total+splitCount-1)/splitCount-start)
			}
			splits[i].pieces = append(splits[i].pieces, piece{in, from, to})
			from = to
		}
		start += in.Size
	}
	return splits
}

func (s *split) done() bool { return s.piece == len(s.pieces) }

// bytesLeft counts a Whole file in full until it is finished.
func (s *split) bytesLeft() int64 {
	var left int64
	for i, p := range s.pieces[s.piece:] {
		if i == 0 && !p.Whole {
			p.from = min(max(p.from, s.offset), p.to)
		}
		left += p.to - p.from
	}
	return left
}

func (s *split) position() string {
	if s.done() {
		return donePosition
	}
	return fmt.Sprintf("%d:%d", s.piece, s.offset)
}

// resume moves to the stored position, if there is one.
func (s *split) resume(task topology.Task) error {
	position, ok := task.Position(s.name)
	if !ok {
		return nil
	}
	if position == donePosition {
		s.piece = len(s.pieces)
		return nil
	}
	if _, err := fmt.Sscanf(position, "%d:%d", &s.piece, &s.offset); err != nil || s.piece < 0 || s.piece >= len(s.pieces) || s.offset < 0 {
		return topology.Fatal(fmt.Errorf("%q is not a position in split %s of these files", position, s.name))
	}
	return nil
}
