package frame

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"
)

func sampleBatch() Batch {
	b := NewBatch(7)
	b.Add(NewSource(1, 0), 0, []ack.Root{5}, 2, wire.AppendInt(wire.AppendString(nil, "word"), 3))
	b.Add(NewSource(1, 0), 2, nil, 1, wire.AppendFloat(nil, 0.5))
	b.Add(NewSource(2, 1), 2, []ack.Root{1, 2}, 0, nil)
	return b
}

func TestTheLibraryDecodesFramesAndBatches(t *testing.T) {
	batch := sampleBatch()
	var got struct {
		_msgpack struct{} `msgpack:",as_array"`
		Kind     Kind
		Epoch    uint32
		From, To uint16
		Arg      uint64
		Body     []byte
	}
	h := Header{Tuples, 3, 4, 5, 7}
	if err := msgpack.Unmarshal(Append(nil, h, batch.Body), &got); err != nil || (Header{got.Kind, got.Epoch, got.From, got.To, got.Arg}) != h {
		t.Fatalf("got %+v: %v", got, err)
	}
	var values []any
	for dec := msgpack.NewDecoder(bytes.NewReader(got.Body)); ; {
		v, err := dec.DecodeInterface()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		values = append(values, v)
	}
	want := []any{
		uint32(1 << 16), uint64(5), []any{"word", int8(3)},
		uint16(2), nil, []any{0.5},
		uint32(2<<16 | 1), []byte{7: 1, 15: 2}, []any{},
	}
	if !reflect.DeepEqual(values, want) {
		t.Fatalf("got %#v", values)
	}
}

type tuple struct {
	source Source
	target int
	roots  []ack.Root
	values []byte
	edge   uint64
	origin host.Origin
}

func readAll(f *Frame) (tuples []tuple, err error) {
	c := Cursor{Bounds: ack.Bounds{Spouts: 1 << 12, Ackers: 1 << 8}}
	for c.Start(f); ; {
		switch c.Next() {
		case Done:
			return tuples, c.Err
		case Tuple:
			tuples = append(tuples, tuple{c.Source, c.Target, slices.Concat(c.Roots), slices.Concat(c.Values...), c.XOR, c.Origin})
			c.XOR = 0
		}
	}
}

const sharedTree ack.Root = 1<<43 | 5

var someRoots = []ack.Root{1, 2, sharedTree.WithMember(1), sharedTree.WithMember(ack.MaxMember), (sharedTree + 1).WithMember(1)}

func TestBatchesRoundTripWithTheirEdges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		batch, edges := NewBatch(rapid.Uint64().Draw(t, "seed")), map[uint64]bool{}
		for range 3 {
			var sent []tuple
			for range rapid.IntRange(1, 20).Draw(t, "tuples") {
				tup := tuple{
					source: NewSource(rapid.IntRange(1, 2).Draw(t, "task"), rapid.IntRange(0, 1).Draw(t, "stream")),
					target: rapid.IntRange(0, 2).Draw(t, "target"),
				}
				tup.roots = append(tup.roots, rapid.SliceOfN(rapid.SampledFrom(someRoots), 0, 2).Draw(t, "roots")...)
				fields := rapid.OneOf(rapid.SliceOfN(rapid.String(), 0, 20), rapid.SliceOfN(rapid.StringN(0, 7, 7), 2, 2)).Draw(t, "values")
				for _, s := range fields {
					tup.values = wire.AppendString(tup.values, s)
				}
				tup.origin = host.Origin{Split: host.SplitID(rapid.IntRange(0, 1).Draw(t, "split")), Seq: rapid.Uint64Range(0, 2*maxStep).Draw(t, "seq")}
				batch.SetOrigin(tup.origin)
				if len(tup.values) <= wire.ShortSize && len(fields) < 16 && len(tup.roots) < 2 && rapid.Bool().Draw(t, "short") {
					tup.edge = batch.AddShort(tup.source, uint16(tup.target), append(tup.roots, 0)[0], len(fields), wire.ShortOf(tup.values), len(tup.values))
				} else {
					tup.edge = batch.Add(tup.source, uint16(tup.target), tup.roots, len(fields), tup.values)
				}
				if tup.roots != nil && edges[tup.edge] {
					t.Fatalf("edge %x came twice", tup.edge)
				}
				edges[tup.edge], sent = true, append(sent, tup)
			}
			f, err := Read(bufio.NewReader(bytes.NewReader(Append(nil, Header{Kind: Tuples, Arg: uint64(batch.Seed)}, batch.Body))))
			if err != nil {
				t.Fatal(err)
			}
			if got, err := readAll(f); err != nil || !reflect.DeepEqual(got, sent) {
				t.Fatalf("sent %v, got %v (%v)", sent, got, err)
			}
			f.Release()
			batch.Reset()
		}
	})
}

func TestBadFramesAreRefused(t *testing.T) {
	huge := Append(nil, Header{Kind: Tuples}, nil)
	copy(huge[headerSize-4:], "\xff\xff\xff\xff")
	for name, b := range map[string][]byte{
		"text":         []byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"),
		"huge length":  huge,
		"unknown kind": Append(nil, Header{Kind: kinds}, nil),
		"deep nesting": Append(nil, Header{Kind: Tuples}, bytes.Repeat([]byte{0x91}, 4<<20)),
		"huge array":   Append(nil, Header{Kind: Tuples}, []byte{0x91, 0xdd, 0xff, 0xff, 0xff, 0xff}),
		"short root":   Append(nil, Header{Kind: Tuples}, []byte{0xcf, 1, 2}),
		"stray string": Append(nil, Header{Kind: Tuples}, []byte{0xa1, 'a'}),
	} {
		f, err := Read(bufio.NewReader(bytes.NewReader(b)))
		if err == nil {
			_, err = readAll(f)
		}
		if !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(Append(nil, Header{Tuples, 1, 2, 3, 4}, sampleBatch().Body))
	f.Add(Append(Append(nil, Header{Kind: Marker}, nil), Header{Kind: Fail}, AppendFailure(nil, Failure{XOR: 1})))
	f.Fuzz(func(t *testing.T, b []byte) {
		for r := bufio.NewReader(bytes.NewReader(b)); ; {
			frame, err := Read(r)
			if err != nil {
				return
			}
			again := Append(nil, frame.Header, frame.Body)
			if !bytes.HasPrefix(b, again) {
				t.Fatalf("%x was read as %x", b, again)
			}
			b = b[len(again):]
			_, _ = ReadFailure(frame.Body)
			tuples, _ := readAll(frame)
			for _, tup := range tuples {
				for rest := tup.values; len(rest) > 0; {
					n, err := wire.Size(rest)
					if err != nil {
						t.Fatalf("a tuple passed with the values %x: %v", tup.values, err)
					}
					rest = rest[n:]
				}
			}
			frame.Release()
		}
	})
}
