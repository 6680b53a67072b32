package control

import (
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

// LetterBatch refers to a blob of dead letters that one component emitted.
type LetterBatch struct {
	Blob   string `json:"blob"`
	Source string `json:"source"`
	// Count is the number of letters, which are the last in the blob: a replay removes them from its start.
	Count int `json:"count"`
	// AtBolt says that each is one bolt's input, as in a topology with checkpoints, and not a spout's record.
	AtBolt bool `json:"at_bolt,omitempty"`
	// Rejected says that each letter is input that a spout rejected, so there is no tuple to replay.
	Rejected bool `json:"rejected,omitempty"`
	// Key is set on records that a sink refused after their checkpoint was committed. Such a batch is stored in any epoch,
	// once for each Key.
	Key string `json:"key,omitempty"`
	// Bytes is the size of the blob, or 0 if that is not known yet.
	Bytes int64 `json:"bytes,omitempty" since:"2,optional"`
	// Round is set, as in Orders.ReplayRound, on letters that come back from a replay. They are not stored if that round is over.
	Round uint32 `json:"round,omitempty" since:"2,optional"`
}

// LetterKind is what the letters of one batch have in common.
type LetterKind struct {
	Source           string
	AtBolt, Rejected bool
}

// Kind returns the batch's kind.
func (b LetterBatch) Kind() LetterKind { return LetterKind{b.Source, b.AtBolt, b.Rejected} }

// BatchBytes is about the largest size of a batch.
const BatchBytes = 2 << 20

// Remaining returns those of the blob's letters that are still in the batch.
func (b LetterBatch) Remaining(all []Letter) []Letter { return all[max(0, len(all)-b.Count):] }

// Letter is a tuple that used up its attempts. It is part of a stored format.
type Letter struct {
	Time   time.Time `json:"time"`
	Stream string    `json:"stream"`
	Fields []string  `json:"fields"`
	// Values holds one msgpack value for each field.
	Values []byte `json:"values"`
	// To, if set, is the only bolt that gets the tuple in a replay. Index is the index of the task that got it before.
	To    string `json:"to,omitempty"`
	Index int    `json:"index,omitempty"`
	// Bolt failed the last attempt, with Error. It is empty after a tree's timeout.
	Bolt     string `json:"bolt,omitempty"`
	Error    string `json:"error"`
	Attempts int    `json:"attempts"`
	// Rejected says that it is input which a spout made no tuple of. It has no stream, and shares no batch with a tuple.
	Rejected bool `json:"rejected,omitempty"`
	// NotReplayed says why the last replay could not emit it.
	NotReplayed string `json:"not_replayed,omitempty" since:"2,optional"`
}

// Size is about what the letter takes in memory.
func (l Letter) Size() int {
	return len(l.Values) + len(l.Error) + len(l.NotReplayed) + 64*(2+len(l.Fields))
}

// BatchOf describes letters of one kind that are stored in a blob.
func BatchOf(blob, source string, letters []Letter) LetterBatch {
	return LetterBatch{Blob: blob, Source: source, Count: len(letters), Rejected: len(letters) > 0 && letters[0].Rejected}
}

// lettersFormat is the latest version of a blob of dead letters. A blob has the lowest that its values allow.
const lettersFormat = wire.Format

type lettersBlob struct {
	Format int `json:"format"`
	// Origin keeps two batches with the same letters from being taken for one.
	Origin  string   `json:"origin"`
	Letters []Letter `json:"letters"`
}

// EncodeLetters returns the blob of a batch. The same origin and letters give the same blob.
func EncodeLetters(origin string, letters []Letter) ([]byte, error) {
	format := 1
	for _, l := range letters {
		format = max(format, wire.FormatOf(l.Values))
	}
	return json.Marshal(lettersBlob{format, origin, letters})
}

// DecodeLetters reads what EncodeLetters returned.
func DecodeLetters(blob []byte) ([]Letter, error) {
	var stored lettersBlob
	if err := json.Unmarshal(blob, &stored); err != nil {
		return nil, err
	}
	if stored.Format < 1 || stored.Format > lettersFormat {
		return nil, fmt.Errorf("the dead letters have format %d, but this gale reads only up to %d; upgrade it", stored.Format, lettersFormat)
	}
	return stored.Letters, nil
}

// ByField returns the letter's values for a person to read. They are exact, and safe to encode as JSON.
func (l Letter) ByField() map[string]any { return l.Decode(shown) }

// Decode returns what decode makes of each of the letter's values, by field.
func (l Letter) Decode(decode func(encoded []byte) any) map[string]any {
	values := map[string]any{}
	if !wire.Holds(l.Values, len(l.Fields)) {
		return values
	}
	for i, encoded := range wire.Split(l.Values, len(l.Fields)) {
		values[l.Fields[i]] = decode(encoded)
	}
	return values
}

// InFormat returns the letter for a worker that knows only that wire.Format.
func (l Letter) InFormat(format int) Letter {
	if format < wire.Format && wire.Holds(l.Values, len(l.Fields)) {
		l.Values = wire.AppendFirstFormat(nil, l.Values)
	}
	return l
}

// shown returns a checked value in a form that encoding/json writes exactly. A time, or a number that JSON lacks, is text.
func shown(encoded []byte) any { return forJSON(wire.ToExact(encoded)) }

func forJSON(exact any) any {
	switch v := exact.(type) {
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
	case time.Time:
		return value.OfTime(v).String()
	case []any:
		for i := range v {
			v[i] = forJSON(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = forJSON(v[key])
		}
	}
	return exact
}
