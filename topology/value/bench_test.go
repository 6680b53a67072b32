package value_test

import (
	"testing"

	"github.com/galestream/gale/topology/value"
)

func BenchmarkConvert(b *testing.B) {
	for _, c := range []struct {
		to    value.Type
		input string
	}{
		{value.TypeInt, "1740819600000"}, {value.TypeDecimal, "199.99"}, {value.TypeFloat, "199.99"},
		{value.TypeTime, "1740819600000"}, {value.TypeTime, "2025-03-01T09:00:00.123Z"}, {value.TypeTime, "2025-03-01 09:00:00+02"},
	} {
		b.Run(string(c.to)+"/"+c.input, func(b *testing.B) {
			converter, input := value.Converter{Type: c.to}, text(c.input)
			for b.Loop() {
				if _, err := converter.Convert(input); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
