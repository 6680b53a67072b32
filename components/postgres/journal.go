package postgres

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"

	"github.com/galestream/gale/components/internal/batching"
	"github.com/galestream/gale/topology"
)

const journalFormat = 1

var errJournal = topology.Fatal(errors.New("the checkpoint has rows in a format that this gale does not read; upgrade it"))

// origin is the stream that a tuple came on, which a dead letter needs. It is part of a stored format.
type origin struct {
	Source string   `json:"source"`
	Stream string   `json:"stream"`
	Fields []string `json:"fields"`
}

// journal is the tuples of one checkpoint, in a stored format. After the format's number, each tuple is the index
// of its origin, that origin as JSON if it is new, and its packed values. Indexes and lengths are varints.
type journal struct {
	data    []byte
	origins []origin
}

func (j *journal) add(from origin, packed string) {
	if j.data == nil {
		j.data = []byte{journalFormat}
	}
	if i := slices.IndexFunc(j.origins, func(o origin) bool { return o.Source == from.Source && o.Stream == from.Stream }); i >= 0 {
		j.data = binary.AppendUvarint(j.data, uint64(i))
	} else {
		text, _ := json.Marshal(from) // strings always encode
		j.data, j.origins = binary.AppendUvarint(j.data, uint64(len(j.origins))), append(j.origins, from)
		j.addPart(string(text))
	}
	j.addPart(packed)
}

func (j *journal) addPart(part string) {
	j.data = append(binary.AppendUvarint(j.data, uint64(len(part))), part...)
}

// cutPart returns nil if there is no whole part.
func cutPart(data []byte) (part, rest []byte) {
	length, n := binary.Uvarint(data)
	if n <= 0 || length > uint64(len(data)-n) {
		return nil, nil
	}
	return data[n:][:length], data[n:][length:]
}

// readJournal gives write the tuples in order, a batch at a time, each with its origin.
func readJournal(data []byte, write func([]topology.Tuple, []*origin) error) error {
	if len(data) == 0 || data[0] != journalFormat {
		return errJournal
	}
	var known, origins []*origin
	var tuples []topology.Tuple
	var part []byte
	for size, rest := 0, data[1:]; len(rest) > 0; {
		i, n := binary.Uvarint(rest)
		if n <= 0 || i > uint64(len(known)) {
			return errJournal
		}
		part, rest = cutPart(rest[n:])
		if i == uint64(len(known)) {
			known = append(known, new(origin))
			if json.Unmarshal(part, known[i]) != nil {
				return errJournal
			}
			part, rest = cutPart(rest)
		}
		tuple, err := topology.Unpack(known[i].Fields, string(part))
		if err != nil {
			return errJournal
		}
		tuples, origins, size = append(tuples, tuple), append(origins, known[i]), size+len(part)
		if len(rest) == 0 || len(tuples) == batching.MaxTuples || size > batching.MaxBytes {
			if err := write(tuples, origins); err != nil {
				return err
			}
			tuples, origins, size = nil, nil, 0
		}
	}
	return nil
}
