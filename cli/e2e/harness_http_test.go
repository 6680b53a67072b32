package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/galestream/gale/cli/loopback"
)

// caller makes plain HTTP calls to one node, with none of the Go client's retries.
type caller struct {
	shell
	url    string
	header http.Header
}

// api returns a caller with an admin's token.
func (c cluster) api(n *loopback.Node) caller {
	return caller{c.shell, "http://" + n.Addr(), http.Header{"Authorization": {"Bearer " + c.Token}}}
}

// as returns the caller with the token that `gale token` prints for these flags.
func (a caller) as(flags ...string) caller {
	a.t.Helper()
	return a.sending("Authorization", "Bearer "+strings.TrimSpace(a.knowing(secret).ok(append([]string{"token"}, flags...)...)))
}

// sending returns the caller with a header set or, if value is "", removed.
func (a caller) sending(name, value string) caller {
	a.header = a.header.Clone()
	a.header.Set(name, value)
	if value == "" {
		a.header.Del(name)
	}
	return a
}

var httpClient = &http.Client{Timeout: waitLimit, Transport: &http.Transport{DisableKeepAlives: true}}

// object is a JSON reply, as a script sees it.
type object = map[string]any

// call sends a request such as "GET /healthz". It wants a status and a JSON reply, with a message if it is an error.
func (a caller) call(status int, request, body string) (reply object) {
	a.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequest(method, a.url+path, strings.NewReader(body))
	check(a.t, err)
	req.Header = a.header
	resp, err := httpClient.Do(req)
	check(a.t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	check(a.t, err)
	if resp.StatusCode != status || resp.Header.Get("Content-Type") != "application/json" || json.Unmarshal(data, &reply) != nil {
		a.t.Fatalf("%s: want %d and JSON, got %s and %s: %s", request, status, resp.Status, resp.Header.Get("Content-Type"), data)
	}
	wantDescribed(a.t, req, resp, data)
	if message, _ := reply["error"].(string); (message != "") != (status >= 400) {
		a.t.Fatalf("%s: %s came with %s", request, resp.Status, data)
	}
	return reply
}

// refused is like call, and returns the error's message.
func (a caller) refused(status int, request, body string) string {
	a.t.Helper()
	return a.call(status, request, body)["error"].(string)
}
