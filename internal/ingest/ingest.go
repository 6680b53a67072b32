// Package ingest has what a node and a local run both do between a caller and an http spout.
package ingest

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"strings"
)

// Header returns what the spout is told of a call. It gets only a digest of the token, which may be one of
// the cluster's and so not for a job's eyes.
func Header(r *http.Request) http.Header {
	digest := sha256.Sum256([]byte(Token(r)))
	return http.Header{"Token-Digest": {hex.EncodeToString(digest[:])}}
}

// Token returns a call's bearer token, or "".
func Token(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// Reply answers a caller. With status 200 text is the spout's JSON, and otherwise the cause. A spout's 504, for
// a call that it may have taken, becomes a 503, since the caller's cure is the same.
func Reply(w http.ResponseWriter, status int, text []byte) {
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	switch status {
	case http.StatusGatewayTimeout:
		status = http.StatusServiceUnavailable
		fallthrough
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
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
