package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/galestream/gale/api/client"
)

func TestAShortTapAsksOnceForItsTimeThoughTheAnswerComesAtOnce(t *testing.T) {
	var asked []string
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked = append(asked, r.URL.RawQuery)
		_, _ = io.WriteString(w, `{"tuples": []}`)
	}))
	defer node.Close()
	api, err := client.New(client.Config{URLs: []string{node.URL}, Token: "token"})
	if err != nil {
		t.Fatal(err)
	}
	defer api.Close()
	c, err := parse("tap", "job", "split", "--for", "100ms", "--rate", "50")
	if err == nil {
		err = followTap(c, api)
	}
	node.Close()
	if err != nil || !slices.Equal(asked, []string{"count=5&wait=100ms"}) {
		t.Errorf("it asked %d times, first %q (error %v)", len(asked), asked[:min(len(asked), 1)], err)
	}
}
