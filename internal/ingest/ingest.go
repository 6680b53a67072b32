// Package ingest is the HTTP handling between a caller and an http spout, which nodes and local runs share.
package ingest

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/galestream/gale/topology"
)

const keyHeader = "Key-Digest"

// Header returns the headers that the spout gets for a call. It gets only a digest of the token, which may be a cluster
// token that a job must not see. It also gets only a digest of the Idempotency-Key, which may be long.
func Header(r *http.Request) (http.Header, *Error) {
	digest := sha256.Sum256([]byte(Token(r)))
	header := http.Header{"Token-Digest": {hex.EncodeToString(digest[:])}}
	keys := r.Header.Values("Idempotency-Key")
	if len(keys) > 1 || slices.Contains(keys, "") {
		return nil, errorf(http.StatusBadRequest, "send one Idempotency-Key that is not empty, or none")
	}
	if len(keys) == 1 {
		// Spouts store this, so it cannot change.
		digest = sha256.Sum256([]byte(keys[0]))
		header.Set(keyHeader, base64.RawURLEncoding.EncodeToString(digest[:16]))
	}
	return header, nil
}

// Candidates returns the tasks that can take a call, given its Header: the one that owns its idempotency key, or all of
// them if it has none.
func Candidates(header http.Header, tasks []int) []int {
	if key := header.Get(keyHeader); key != "" {
		return []int{tasks[topology.OwnerOf(key, len(tasks))]}
	}
	return tasks
}

// Token returns a call's bearer token, or "".
func Token(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// Reply answers a caller. With status 200, text is the spout's JSON, and otherwise it is the error. A spout gives 504
// for a call that it may have taken. That becomes 503, since the caller should retry in both cases.
func Reply(w http.ResponseWriter, status int, text []byte) {
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	switch status {
	case http.StatusGatewayTimeout:
		status = http.StatusServiceUnavailable
		fallthrough
	case http.StatusServiceUnavailable, http.StatusTooManyRequests, http.StatusRequestTimeout:
		header.Set("Retry-After", "1")
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(status)
	var body any = json.RawMessage(text)
	if status != http.StatusOK {
		body = map[string]string{"error": string(text)}
	}
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(body) // it fails only if the caller has gone
}
