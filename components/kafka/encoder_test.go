package kafka

import (
	"strings"
	"testing"

	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

func TestMessagesThatShareABlockKeepTheirBytes(t *testing.T) {
	e := encoder{key: "v"}
	var texts []string
	var messages []message
	for i := range 2000 {
		text := strings.Repeat(string(rune('a'+i%26)), []int{0, 10, blockSlack, 3 * blockSlack, blockSize + 1}[i%7%5])
		packed, _ := wire.AppendAny(nil, text)
		in, _ := topology.Unpack([]string{"v"}, string(packed))
		m, err := e.encode(in)
		if err != nil {
			t.Fatal(err)
		}
		texts, messages = append(texts, text), append(messages, m)
	}
	for i, m := range messages {
		if m.key == nil || string(m.key) != texts[i] || string(m.value) != `{"v":"`+texts[i]+`"}` {
			t.Fatalf("message %d is %.40q, %.40q", i, m.key, m.value)
		}
	}
}
