package topology

import (
	"fmt"
	"slices"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
)

// Pack returns the tuple's values as one string, which can be kept in a State.
func (t Tuple) Pack() string { return string(slices.Concat(t.input().Values...)) }

// AppendPacked is Pack for the values at some positions, with no allocation. The position -1 stands for nil.
func (t Tuple) AppendPacked(dst []byte, positions ...int) []byte {
	for _, i := range positions {
		if i == -1 {
			dst = wire.AppendNil(dst)
		} else {
			dst = append(dst, t.At(i).encoded()...)
		}
	}
	return dst
}

// Unpack returns a tuple with these fields, and the values that Pack returned.
func Unpack(fields []string, packed string) (Tuple, error) {
	return NewUnpacker(fields).Unpack([]byte(packed))
}

// Unpacker reads packed tuples one after another, with no allocation.
type Unpacker struct{ in host.Input }

// NewUnpacker returns one for tuples with these fields.
func NewUnpacker(fields []string) *Unpacker {
	stream := &host.Stream{Component: "a packed tuple", Fields: fields}
	return &Unpacker{host.Input{Stream: stream, Receiver: "a bolt", Values: make([][]byte, len(fields))}}
}

// Unpack returns a view of packed values, which is valid until they change or it is called again.
func (u *Unpacker) Unpack(packed []byte) (Tuple, error) {
	u.in.Serial++
	for i := range u.in.Values {
		size, err := wire.Size(packed)
		if err != nil {
			return Tuple{}, u.mismatch()
		}
		u.in.Values[i], packed = packed[:size:size], packed[size:]
	}
	if len(packed) > 0 {
		return Tuple{}, u.mismatch()
	}
	return Tuple(u.in.Tuple()), nil
}

func (u *Unpacker) mismatch() error {
	return fmt.Errorf("the packed tuple does not have the fields %q", u.in.Stream.Fields)
}
