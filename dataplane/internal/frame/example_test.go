package frame_test

import (
	"bufio"
	"bytes"
	"fmt"
	"log"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/wire"
)

// One executor sends another a batch of two tuples, which are in no tree.
func Example() {
	batch := frame.NewBatch(1)
	for _, word := range []string{"north", "wind"} {
		batch.Add(frame.NewSource(1, 0), 0, nil, 1, wire.AppendString(nil, word))
	}
	sent := frame.Append(nil, frame.Header{Kind: frame.Tuples, From: 0, To: 1, Arg: uint64(batch.Seed)}, batch.Body)

	f, err := frame.Read(bufio.NewReader(bytes.NewReader(sent)))
	if err != nil {
		log.Panic(err)
	}
	defer f.Release()
	var cursor frame.Cursor
	cursor.Start(f)
	for step := cursor.Next(); step != frame.Done; step = cursor.Next() {
		if step == frame.Tuple {
			fmt.Println(wire.ToAny(cursor.Values[0]), "from task", cursor.Source.Task())
		}
	}
	if cursor.Err != nil {
		log.Panic(cursor.Err)
	}
	// Output:
	// north from task 1
	// wind from task 1
}
