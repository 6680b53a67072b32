package types_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/galestream/gale/api/types"
)

func ExampleTopology() {
	// Part of a reply to GET /api/v1/topologies/words, or of what `gale status words --json` prints.
	reply := `{"name": "words", "status": "finished", "components": [{"id": "split", "emitted": 1200}]}`

	var status types.Topology
	if err := json.Unmarshal([]byte(reply), &status); err != nil {
		log.Panic(err)
	}
	fmt.Println(status.Name, status.Ended(), status.Component("split").Emitted)
	// Output: words true 1200
}
