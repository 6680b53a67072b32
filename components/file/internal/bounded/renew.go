package bounded

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/file/internal/record"
	"github.com/galestream/gale/topology"
)

// Renew replaces the stored list and positions with a list of the files as they are now, in which each has what no
// earlier run has read of it.
func Renew(stored topology.Stored, id, pattern string, records *record.Reader) error {
	first, later := listKeys(id)
	old, err := leftOver(stored, id, cmp.Or(stored.Agreed[first], stored.Agreed[later]), records.SpansLines())
	if err != nil {
		return unreadableList(pattern, err)
	}
	inputs, err := listInputs(pattern, records.Charset())
	if err != nil {
		return err
	}
	for i := range inputs {
		if err := inputs[i].stamp(); err != nil {
			return err
		}
	}
	inputs, err = carryOver(old.inputs, inputs, records)
	if err != nil {
		return err
	}
	stored.Agreed[first], err = encodeInputs(inputList{inputs: inputs, apart: true})
	if err != nil {
		return err
	}
	delete(stored.Agreed, later)
	delete(stored.Agreed, divisionKey(id))
	for _, s := range divide(id, inputList{}) {
		delete(stored.Positions, s.name)
	}
	return nil
}

// leftOver returns the files of a stored list, each with what lies beyond the stored positions as Unread.
func leftOver(stored topology.Stored, id, agreed string, spansLines bool) (inputList, error) {
	if agreed == "" {
		return inputList{}, nil
	}
	list, err := decodeInputs(agreed)
	if division := stored.Agreed[divisionKey(id)]; err == nil && list.apart && division != "" {
		list.division, err = parseDivision(division)
	}
	if err != nil {
		return list, err
	}
	splits, err := resumeAll(id, list, spansLines, func(split string) (string, bool) {
		position, ok := stored.Positions[split]
		return position, ok
	})
	if err != nil {
		return list, err
	}
	for i := range list.inputs {
		list.inputs[i].Resumed, list.inputs[i].Unread = true, nil
	}
	for _, pieces := range unfinished(list, splits) {
		for _, p := range pieces {
			if p.Whole {
				p.Lines = max(p.Lines, p.offset)
			}
			p.addUnread(p.unread())
		}
	}
	return list, nil
}

// addUnread takes a span that ends no sooner than those before it.
func (in *input) addUnread(s span) {
	if s.From >= s.To {
		return
	}
	for n := len(in.Unread); n > 0 && in.Unread[n-1].To >= s.From; n-- {
		s.From = min(s.From, in.Unread[n-1].From)
		in.Unread = in.Unread[:n-1]
	}
	in.Unread = append(in.Unread, s)
}

// carryOver gives each file the progress of the old one that it continues: one with its name or, after a rename,
// its inode. Old files that are gone stay listed while there is room, so that one which was only away is not read again.
func carryOver(old, inputs []input, records *record.Reader) ([]input, error) {
	byPath, byInode := map[string][]*input{}, map[uint64][]*input{}
	for i := range old {
		o := &old[i]
		byPath[o.Path] = append(byPath[o.Path], o)
		byInode[o.Identity.Inode] = append(byInode[o.Identity.Inode], o)
	}
	continued := map[*input]bool{}
	for _, candidates := range []func(*input) []*input{
		func(in *input) []*input { return byPath[in.Path] },
		func(in *input) []*input {
			// A deleted file's inode is soon given to another, but a rename keeps the time too.
			return slices.DeleteFunc(slices.Clone(byInode[in.Identity.Inode]), func(o *input) bool {
				return o.Identity.Inode == 0 || in.Size == o.Size && !in.isUnchanged(*o)
			})
		},
	} {
		for i := range inputs {
			if err := inputs[i].takeOverAny(candidates(&inputs[i]), continued, records); err != nil {
				return nil, err
			}
		}
	}
	present := map[string]bool{}
	for i := range inputs {
		in := &inputs[i]
		present[in.Path] = true
		if err := in.completeIdentity(); err != nil {
			return nil, disk.CannotRead(in.Path, err)
		}
	}
	for i, o := range old {
		switch {
		case continued[&old[i]]:
		case len(o.Unread) > 0:
			return nil, fmt.Errorf("%s is gone or has been rewritten, and the last run had not read all of it; put it back, or start this spout afresh with --drop-state", o.Path)
		case !present[o.Path] && len(inputs) < MaxFiles:
			inputs = append(inputs, o)
		}
	}
	return inputs, nil
}

// takeOverAny continues the first of some old files that it can, unless it continues one already.
func (in *input) takeOverAny(candidates []*input, continued map[*input]bool, records *record.Reader) error {
	for _, o := range candidates {
		if in.Resumed || continued[o] {
			continue
		}
		same, err := in.continues(*o)
		if err != nil {
			return disk.CannotRead(in.Path, err)
		}
		if same {
			continued[o] = true
			return in.takeOver(*o, records)
		}
	}
	return nil
}

func (in *input) takeOver(old input, records *record.Reader) error {
	in.Resumed, in.Unread, in.Lines = true, old.Unread, old.Lines
	// What is left of a skimmed file is known only in bytes.
	in.Whole = in.Whole || records.SpansLines() && (!old.skimmed || len(old.Unread) == 0)
	in.Identity.Sum, in.Identity.Summed = old.Identity.Sum, old.Identity.Summed
	if in.Size == old.Size {
		in.Identity.Hash = old.Identity.Hash
		return nil
	}
	if in.Whole && len(old.Unread) > 0 {
		in.Unread = []span{{0, in.Size}}
		return nil
	}
	next, err := in.firstNewLine(old.Size, records)
	if err != nil {
		return disk.CannotRead(in.Path, err)
	}
	switch {
	case in.Whole && records.SharesLines():
		in.Lines, next.offset = next.offset, 0
	case in.Whole:
		in.Lines, next.offset = next.lines, 0
	}
	in.addUnread(span{next.offset, in.Size})
	return nil
}

// lineStart is where a line starts in the text of a file.
type lineStart struct{ offset, lines int64 }

// firstNewLine returns where to go on in a file that was read when it had size bytes. A last line that had no
// ending then, and has since been made longer, is new, unless records share lines.
func (in input) firstNewLine(size int64, records *record.Reader) (lineStart, error) {
	file, err := os.Open(in.Path)
	if err != nil {
		return lineStart{}, err
	}
	defer file.Close()
	if size == 0 {
		return lineStart{}, nil
	}
	if !in.Whole {
		var last [1]byte
		if _, err := file.ReadAt(last[:], size-1); err != nil || last[0] == '\n' {
			return lineStart{offset: size}, err
		}
	}
	encoding, err := disk.EncodingOf(in.Path, file, records.Charset())
	if err != nil {
		return lineStart{}, err
	}
	oldText, err := encoding.Text(&boundedReader{file, 0, size})
	if err != nil {
		return lineStart{}, err
	}
	last, length, err := lastLine(oldText)
	if records.SharesLines() {
		return lineStart{offset: length}, err
	}
	if err != nil || last.offset == length {
		return last, err
	}
	text, err := encoding.Text(&boundedReader{file, 0, in.Size})
	if err != nil {
		return lineStart{}, err
	}
	if _, err := io.CopyN(io.Discard, text, length); err != nil {
		return lineStart{}, err
	}
	next, err := bufio.NewReader(text).ReadByte()
	if errors.Is(err, io.EOF) || next == '\n' || next == '\r' {
		return lineStart{length, last.lines + 1}, nil
	}
	return last, err
}

// lastLine returns the place after the last line ending, and the length of the text.
func lastLine(text io.Reader) (last lineStart, length int64, err error) {
	for lines := bufio.NewReaderSize(text, 64<<10); ; {
		line, err := lines.ReadSlice('\n')
		length += int64(len(line))
		switch {
		case err == nil:
			last = lineStart{length, last.lines + 1}
		case errors.Is(err, io.EOF):
			return last, length, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return last, length, err
		}
	}
}
