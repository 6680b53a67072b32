package wire

import (
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"
)

type partly struct{ Shown, hidden int }

type plain struct{ N int }

// stamped has a marshaller of its own, beside that of the time.
type stamped struct {
	time.Time
	n int
}

func (s stamped) MarshalBinary() ([]byte, error) { return fmt.Append(nil, s.n), nil }

type stampedAny[T any] struct {
	time.Time
	n T
}

func (s *stampedAny[T]) MarshalBinary() ([]byte, error) { return fmt.Append(nil, s.n), nil }

type partlies []partly

func (p partlies) MarshalText() ([]byte, error) { return fmt.Append(nil, len(p)), nil }

type message struct {
	sizeCache int32
	Name      string
}

func (*message) ProtoMessage() {}

func TestAStructThatWouldLoseAFieldIsRefused(t *testing.T) {
	const hidden = "the field hidden of wire.partly is not exported"
	for _, c := range []struct {
		value any
		want  string
	}{
		{partly{1, 2}, hidden},
		{&partly{}, hidden},
		{[]any{map[string]partly{"a": {}}}, hidden},
		{map[partly]int{{}: 1}, hidden},
		{struct{ partly }{}, hidden},
		{struct{ In *partly }{&partly{}}, hidden},
		{struct {
			In partly `json:"-" msgpack:"in"`
		}{}, hidden},
		{errors.New("no"), "the field s of errors.errorString is not exported"},
		{struct {
			time.Time
			N int
		}{}, "the field N of"},
	} {
		if _, err := AppendAny(nil, c.value); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%T: got %v, want %q", c.value, err, c.want)
		}
	}
}

func TestAStructMayHideWhatIsNotData(t *testing.T) {
	at := time.Unix(5, 0).UTC()
	for _, c := range []struct {
		value any
		want  string
	}{
		{struct{ At time.Time }{at}, "map[At:1970-01-01 00:00:05 +0000 UTC]"},
		{struct{ plain }{plain{1}}, "map[N:1]"},
		{struct{ *plain }{&plain{1}}, "map[N:1]"},
		{struct {
			N     int
			cache int    `msgpack:"-"`
			Other partly `json:"-"`
			_     int
			_     [0]func()
		}{N: 1, cache: 2}, "map[N:1]"},
		{&struct {
			sync.Mutex
			mu sync.RWMutex
			N  int
		}{N: 1}, "map[N:1]"},
		{struct{ Err error }{errors.New("no")}, "map[Err:no]"},
		{&message{1, "a"}, "map[Name:a]"},
		{stamped{n: 1}, "[49]"},
		{&stampedAny[int]{n: 1}, "[49]"},
		{partlies{{}}, "[49]"},
		{big.NewInt(1), "[49]"},
		{struct{ netip.Addr }{netip.MustParseAddr("1.2.3.4")}, "[1 2 3 4]"},
	} {
		if encoded, err := AppendAny(nil, c.value); err != nil {
			t.Errorf("%T: %v", c.value, err)
		} else if got := fmt.Sprint(ToAny(encoded)); got != c.want {
			t.Errorf("%T: got %s, want %s", c.value, got, c.want)
		}
	}
}
