package follow

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/galestream/gale/components/file/internal/record"
	"github.com/galestream/gale/topology"
)

const (
	// headSize is how much of a text's start goes into recognising it.
	headSize = 4 << 10
	hashSize = 4
	// splitCount is the number of positions that the cursors are spread over. A stored position cannot be removed, so
	// they are not named after files. There are several because only those that change are sent.
	splitCount = 64
)

// cursor is how far one file has been read, and how to recognise the file under any name. It is a stored format.
type cursor struct {
	Serial int `json:"n"`
	// Origin is the path under which it was first seen.
	Origin string `json:"path"`
	// Inode is 0 once the file that had it is truncated, until the copy is found.
	Inode  uint64 `json:"ino,omitempty"`
	Offset int64  `json:"at,omitempty"`
	Line   int64  `json:"line,omitempty"`
	// Head is the prefixHashes of the text's start, and Tail is the hash of what comes just before Offset.
	Head []byte `json:"head,omitempty"`
	Tail uint64 `json:"tail,omitempty"`
	// OneHeader says that the first header of a CSV file is still in force, so no search for a later one is needed.
	OneHeader bool `json:"one_header,omitempty"`
	// Done is the stamp that the file had when nothing of it was left to read.
	Done stamp `json:"done,omitzero"`
}

// stamp changes whenever a file does.
type stamp struct {
	Size     int64 `json:"s"`
	Modified int64 `json:"m"`
}

func (c *cursor) place() record.Place { return record.Place{Offset: c.Offset, Line: c.Line} }

// moveTo moves the cursor to a place. head is the start of the text, and behind is what comes just before the place.
func (c *cursor) moveTo(place record.Place, head, behind []byte) {
	c.Offset = place.Offset
	c.Line = place.Line
	c.Tail = xxh3.Hash(behind)
	c.Head = prefixHashes(head[:min(int64(len(head)), place.Offset)])
}

// prefixHashes hashes the first 1, 4, 16… bytes of head, and last all of it. So the hashes of any prefix of head,
// without their last, are a prefix of head's hashes.
func prefixHashes(head []byte) (all []byte) {
	for n := 1; n/4 < len(head); n *= 4 {
		all = binary.BigEndian.AppendUint32(all, uint32(xxh3.Hash(head[:min(n, len(head))])))
	}
	return all
}

// startsAs reports whether a text starts as the cursor's did.
func (c *cursor) startsAs(head []byte) bool {
	n := min(c.Offset, headSize)
	return int64(len(head)) >= n && bytes.Equal(prefixHashes(head[:n]), c.Head)
}

// startsAsPart is startsAs for a text that may end before the cursor.
func (c *cursor) startsAsPart(head []byte) bool {
	if int64(len(head)) >= min(c.Offset, headSize) {
		return c.startsAs(head)
	}
	all := prefixHashes(head)
	return bytes.HasPrefix(c.Head, all[:max(0, len(all)-hashSize)])
}

func (c *cursor) follows(behind []byte) bool { return c.Offset == 0 || xxh3.Hash(behind) == c.Tail }

func splitName(id string, split int) string { return fmt.Sprintf("%s/follow/%d", id, split) }

func loadCursors(task topology.Task, id string) (all []cursor, err error) {
	for split := range splitCount {
		position, stored := task.Position(splitName(id, split))
		if !stored {
			continue
		}
		var some []cursor
		if err := json.Unmarshal([]byte(position), &some); err != nil {
			return nil, fmt.Errorf("%.80q is not a position in followed files: %w", position, err)
		}
		for _, c := range some {
			if c.Serial < 0 || c.Offset < 0 {
				return nil, fmt.Errorf("%.80q is not a position in followed files", position)
			}
		}
		all = append(all, some...)
	}
	return all, nil
}

func positionsOf(id string, files []*file) map[string]string {
	var splits [splitCount][]*cursor
	for _, f := range files {
		splits[f.Serial%splitCount] = append(splits[f.Serial%splitCount], &f.cursor)
	}
	positions := map[string]string{}
	for split, cursors := range splits {
		text, _ := json.Marshal(cursors) // strings and numbers always encode
		positions[splitName(id, split)] = string(text)
	}
	return positions
}
