package postgres_test

import (
	"fmt"

	"github.com/galestream/gale/components/count"
	"github.com/galestream/gale/components/postgres"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/topology"
)

func ExampleBolt() {
	b := topology.New("totals")
	b.UseSpout("numbers", sequence.Spout{})
	b.UseBolt("count", count.Bolt{}).ByFields("numbers", "n")
	b.UseBolt("store", postgres.Bolt{
		URL:     topology.Secret{Env: "DATABASE_URL"},
		Table:   "totals",
		Columns: map[string]string{"number": "n", "total": "count"},
		Key:     []string{"number"},
	}).ByFields("count", "n")
	built, err := b.Build()
	fmt.Println(built.Spec.Guarantee(), err)
	// Output: exactly-once <nil>
}
