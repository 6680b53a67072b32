package client_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/api/client"
)

func TestANameThatWouldLeadToAnotherCallIsNotSent(t *testing.T) {
	node := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s %s was sent", r.Method, r.URL) }))
	defer node.Close()
	c, err := client.New(client.Config{URLs: []string{node.URL}, Token: "token"})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	for _, name := range []string{"", ".", ".."} {
		_, status := c.Status(t.Context(), name)
		_, logs := c.Logs(t.Context(), name, client.LogQuery{})
		_, tap := c.Tap(t.Context(), "job", name, 1, time.Second)
		for _, err := range []error{status, logs, tap} {
			if err == nil || client.Unavailable(err) || !strings.Contains(err.Error(), "a name cannot be") {
				t.Errorf("the name %q gave %v", name, err)
			}
		}
	}
}
