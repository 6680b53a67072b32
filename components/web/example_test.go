package web_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/galestream/gale/components/web"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// Posted records are passed on to a webhook, and their sender is answered once it has them.
func Example() {
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Printf("the webhook got %s\n", body)
	}))
	defer receiver.Close()

	b := topology.New("relay")
	b.UseSpout("orders", web.Ingest{Name: "orders", Fields: []string{"id"}, Public: true})
	b.UseBolt("notify", web.Webhook{URL: topology.Secret{Text: receiver.URL}}).Shuffle("orders")
	top, err := b.Build()
	if err != nil {
		panic(err)
	}
	run := local.Start(context.Background(), top, local.Options{})

	reply := httptest.NewRecorder()
	run.Ingest("").ServeHTTP(reply, httptest.NewRequest("POST", "/api/v1/ingest/orders", strings.NewReader(`{"id": 7, "note": "left out"}`)))
	fmt.Print(reply.Code, " ", reply.Body)
	if _, err := run.Stop(); err != nil {
		log.Print(err)
	}
	// Output:
	// the webhook got {"id":7}
	// 200 {"records":1}
}
