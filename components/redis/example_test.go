package redis_test

import (
	"fmt"

	"github.com/galestream/gale/components/redis"
	"github.com/galestream/gale/topology"
)

func Example() {
	server := topology.Secret{Env: "REDIS_URL"}
	b := topology.New("last-seen")
	b.UseSpout("visits", redis.Spout{URL: server, Stream: "visits", Fields: []string{"user", "page"}})
	b.UseBolt("store", redis.Bolt{URL: server, Hash: "user:{user}", Fields: []string{"page"}}).ByFields("visits", "user")
	built, err := b.Build()
	fmt.Println(built.Spec.Guarantee(), err)
	// Output: at-least-once <nil>
}
