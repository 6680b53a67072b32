package multilang_test

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/galestream/gale/internal/multilang"
)

func ExampleReader() {
	stdout := strings.NewReader(`{"command": "emit", "anchors": ["7"], "tuple": ["wind", 1, 1.0]}` + multilang.End)

	m, err := multilang.NewReader(stdout, os.Stderr).Read()
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(m.Command, "anchored to", m.Anchors)
	for _, value := range m.Tuple {
		fmt.Printf("%T %[1]v\n", value)
	}
	// Output:
	// emit anchored to [7]
	// string wind
	// int64 1
	// value.Decimal 1.0
}
