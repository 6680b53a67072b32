package bounded

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/galestream/gale/topology"
)

// splitCount is the number of byte ranges that all the input, laid end to end, is cut into. Stored
// positions depend on it.
const splitCount = 256

const donePosition = "done"

// piece is the lines of one file that start within a range of bytes, or all those of a Whole file.
type piece struct {
	*input
	from, to int64
}

// split is one range of the input, and how far it has been emitted.
type split struct {
	name   string
	pieces []piece
	// piece indexes the first that is unfinished.
	piece int
	// offset is the place after the last record emitted from that piece: in bytes from the start of the
	// text, or in lines for a Whole file whose records end with their lines.
	offset int64
}

// divide returns splitCount splits, some of which may be empty. A Whole file goes to the one that holds
// its middle.
func divide(id string, inputs []input) []*split {
	splits := make([]*split, splitCount)
	for i := range splits {
		splits[i] = &split{name: id + "/" + strconv.Itoa(i)}
	}
	var whole []piece
	var total, passed int64
	for i := range inputs {
		for _, s := range inputs[i].spans() {
			whole = append(whole, piece{&inputs[i], s.From, s.To})
			total += s.To - s.From
		}
	}
	for _, p := range whole {
		// start is where the file's first byte would lie.
		start := passed - p.from
		for from := p.from; from < p.to; {
			i, to := (start+(p.from+p.to)/2)*splitCount/total, p.to
			if !p.Whole {
				i = (start + from) * splitCount / total
				to = min(to, ((i+1)*total+splitCount-1)/splitCount-start)
			}
			splits[i].pieces = append(splits[i].pieces, piece{p.input, from, to})
			from = to
		}
		passed += p.to - p.from
	}
	return splits
}

// resumeAll divides the input, and moves each split to its stored position.
func resumeAll(id string, inputs []input, spansLines bool, stored func(split string) (string, bool)) ([]*split, error) {
	for i := range inputs {
		inputs[i].Whole = inputs[i].Whole || spansLines
	}
	splits := divide(id, inputs)
	for _, s := range splits {
		if position, ok := stored(s.name); ok {
			if err := s.resume(position); err != nil {
				return nil, err
			}
		}
	}
	return splits, nil
}

// unfinishedFiles returns, in order, the files of which some splits have a part left to read.
func unfinishedFiles(splits []*split) (files []*input) {
	for _, s := range splits {
		for _, p := range s.pieces[s.piece:] {
			files = append(files, p.input)
		}
	}
	return slices.Compact(files)
}

func (s *split) begun() bool { return s.piece > 0 || s.offset > 0 }
func (s *split) done() bool  { return s.piece == len(s.pieces) }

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

func (s *split) resume(position string) error {
	if position == donePosition {
		s.piece = len(s.pieces)
		return nil
	}
	if _, err := fmt.Sscanf(position, "%d:%d", &s.piece, &s.offset); err != nil || s.piece < 0 || s.piece >= len(s.pieces) || s.offset < 0 {
		return topology.Fatal(fmt.Errorf("%q is not a position in split %s of these files", position, s.name))
	}
	return nil
}
