package wire_test

import (
	"bytes"
	"fmt"

	"github.com/galestream/gale/internal/wire"
)

func Example() {
	values := wire.AppendInt(wire.AppendString(nil, "wind"), 300)
	fmt.Printf("% x\n", values)

	word, rest := wire.Cut(values)
	fmt.Println(wire.ToAny(word), wire.ToAny(rest))
	// Output:
	// a4 77 69 6e 64 cd 01 2c
	// wind 300
}

// Equal numbers are one key, whatever type carried them.
func ExampleAppendKey() {
	whole := wire.AppendKey(nil, wire.AppendInt(nil, 7))
	floating := wire.AppendKey(nil, wire.AppendFloat(nil, 7.0))
	fmt.Println(bytes.Equal(whole, floating))
	// Output: true
}
