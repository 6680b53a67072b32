package openapi_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/galestream/gale/internal/openapi"
)

func ExampleDocument() {
	text, err := openapi.Document()
	if err != nil {
		log.Fatal(err)
	}
	var document struct {
		Paths map[string]map[string]struct{ Summary string }
	}
	if err := json.Unmarshal(text, &document); err != nil {
		log.Fatal(err)
	}
	fmt.Println(document.Paths["/api/v1/topologies"]["post"].Summary)
	// Output: Submit a topology
}
