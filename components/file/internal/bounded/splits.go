package bounded

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/galestream/gale/topology"
)

// All the input, laid end to end, is cut into ranges of bytes, which make up splitCount splits. Each task has a run of
// those. Stored positions depend on all of this.
const (
	splitCount = 256
	// A split is one range, unless the list is striped. It then has up to maxStripes, of about stripeSize, from all over
	// the input. So the tasks pass through a file together, and none has to wait for the others to reach its times.
	stripeSize = 64 << 10
	maxStripes = 512
)

// A position is donePosition, or "PIECE:OFFSET" if the pieces before that one are done and none after it is begun.
// Otherwise it is a list after listPosition, with "FIRST-LAST" for a run of pieces that are done and "PIECE:OFFSET" for
// one that is begun.
const (
	donePosition = "done"
	listPosition = "v2"
)

// piece is the records of one file that start within a range of bytes, or all those of a Whole file.
type piece struct {
	*input
	split    *split
	from, to int64
	// offset is the place after the last record emitted: in bytes from the start of the text, or in lines for a Whole
	// file whose records end with their lines.
	offset int64
	done   bool
}

// split is the pieces that share a stored position.
type split struct {
	name   string
	pieces []*piece
}

// divide returns splitCount splits, some of which may be empty. A Whole file goes to the one that would hold its middle
// without stripes.
func divide(id string, list inputList) []*split {
	splits := make([]*split, splitCount)
	for i := range splits {
		splits[i] = &split{name: id + "/" + strconv.Itoa(i)}
	}
	total, passed := list.size(), int64(0)
	for i := range list.inputs {
		in := &list.inputs[i]
		if in.skimmed {
			list.deal(in, splits, passed, total)
		} else {
			list.cut(in, splits, passed, total)
		}
		passed += in.sizeToRead()
	}
	return splits
}

// cut adds the pieces of a file to their splits, given how much of the input comes before it.
func (d division) cut(in *input, splits []*split, passed, total int64) {
	ranges := int64(splitCount)
	if d.striped {
		ranges *= min(1+total/(splitCount*stripeSize), maxStripes)
	}
	for _, s := range in.spans() {
		// start is where the file's first byte would lie.
		start := passed - s.From
		for from := s.From; from < s.To; {
			i, to := (start+(s.From+s.To)/2)*splitCount/total, s.To
			if !in.Whole {
				i = (start + from) * ranges / total
				to = min(to, ((i+1)*total+ranges-1)/ranges-start)
			}
			if !in.Whole && d.striped {
				// This deals neighbouring ranges to different tasks, however many there are.
				i = int64(bits.Reverse8(uint8(i % splitCount)))
			}
			splits[i].pieces = append(splits[i].pieces, &piece{input: in, split: splits[i], from: from, to: to})
			from = to
		}
		passed += s.To - s.From
	}
}

// resumeAll divides the input, and moves each split to its stored position.
func resumeAll(id string, list inputList, spansLines bool, stored func(split string) (string, bool)) ([]*split, error) {
	if spansLines {
		list.markFiles()
	}
	splits := divide(id, list)
	for _, s := range splits {
		if position, ok := stored(s.name); ok && !s.resume(position) {
			return nil, topology.Fatal(fmt.Errorf("%q is not a position in split %s of these files", position, s.name))
		}
	}
	return splits, nil
}

// unfinished returns the pieces that are left of some splits: for each file that has any, in the order of the list and
// then of the file.
func unfinished(list inputList, splits []*split) (files [][]*piece) {
	byFile := map[*input][]*piece{}
	for _, s := range splits {
		for _, p := range s.pieces {
			if !p.done {
				byFile[p.input] = append(byFile[p.input], p)
			}
		}
	}
	for i := range list.inputs {
		if pieces := byFile[&list.inputs[i]]; len(pieces) > 0 {
			slices.SortFunc(pieces, func(a, b *piece) int { return cmp.Compare(a.from, b.from) })
			files = append(files, pieces)
		}
	}
	return files
}

// unread counts a Whole file in full until it is finished.
func (p *piece) unread() span {
	if p.Whole {
		return span{p.from, p.to}
	}
	return span{min(max(p.from, p.offset), p.to), p.to}
}

func bytesLeft(files [][]*piece) (left int64) {
	for _, pieces := range files {
		for _, p := range pieces {
			left += p.unread().To - p.unread().From
		}
	}
	return left
}

func (p *piece) begun() bool { return p.done || p.offset > 0 }

func (s *split) position() string {
	first := slices.IndexFunc(s.pieces, func(p *piece) bool { return !p.done })
	if first < 0 {
		return donePosition
	}
	if !slices.ContainsFunc(s.pieces[first+1:], (*piece).begun) {
		return fmt.Sprintf("%d:%d", first, s.pieces[first].offset)
	}
	list := []byte(listPosition)
	for i := 0; i < len(s.pieces); i++ {
		switch p, from := s.pieces[i], i; {
		case p.done:
			for i+1 < len(s.pieces) && s.pieces[i+1].done {
				i++
			}
			list = fmt.Appendf(list, " %d-%d", from, i)
		case p.offset > 0:
			list = fmt.Appendf(list, " %d:%d", i, p.offset)
		}
	}
	return string(list)
}

// resume reports whether the position is one of the split's.
func (s *split) resume(position string) bool {
	if position == donePosition {
		s.finish(0, len(s.pieces))
		return true
	}
	list, isList := strings.CutPrefix(position, listPosition+" ")
	if !isList {
		i, ok := s.resumePiece(position)
		s.finish(0, i)
		return ok
	}
	for entry := range strings.FieldsSeq(list) {
		var first, last int
		if _, err := fmt.Sscanf(entry, "%d-%d", &first, &last); err == nil && 0 <= first && first <= last && last < len(s.pieces) {
			s.finish(first, last+1)
		} else if _, ok := s.resumePiece(entry); !ok {
			return false
		}
	}
	return true
}

// resumePiece takes "PIECE:OFFSET", and returns the piece.
func (s *split) resumePiece(entry string) (i int, ok bool) {
	var offset int64
	if _, err := fmt.Sscanf(entry, "%d:%d", &i, &offset); err != nil || i < 0 || i >= len(s.pieces) || offset < 0 {
		return 0, false
	}
	s.pieces[i].offset = offset
	return i, true
}

func (s *split) finish(from, to int) {
	for _, p := range s.pieces[from:to] {
		p.done = true
	}
}
