package postgres

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// parameters are those of a connection, by libpq's names.
type parameters map[string]string

// leftOver has libpq's parameters that the client library does not know, and would send to the server as settings. Each
// has the variable that is its default, if Gale reads that. Those that no code here names are safe to ignore: they
// tune the connection, or belong to a way of logging in that the server would have to ask for.
var leftOver = map[string]string{
	"hostaddr": "", "fallback_application_name": "", "replication": "", "load_balance_hosts": "",
	"keepalives": "", "keepalives_idle": "", "keepalives_interval": "", "keepalives_count": "", "tcp_user_timeout": "",
	"requiressl": "PGREQUIRESSL", "sslcrl": "PGSSLCRL", "sslcrldir": "PGSSLCRLDIR", "sslcompression": "", "sslkeylogfile": "",
	"ssl_min_protocol_version": "PGSSLMINPROTOCOLVERSION", "ssl_max_protocol_version": "PGSSLMAXPROTOCOLVERSION",
	"requirepeer": "PGREQUIREPEER", "gssencmode": "PGGSSENCMODE", "gsslib": "", "gssdelegation": "",
	"scram_client_key": "", "scram_server_key": "",
	"oauth_issuer": "", "oauth_client_id": "", "oauth_client_secret": "", "oauth_scope": "", "authtype": "", "tty": "",
}

// unsupported has the parameters that Gale cannot honour and must not ignore, each with its harmless values.
var unsupported = []struct {
	name     string
	harmless []string
	why      string
}{
	{"sslcrl", nil, "Gale does not check whether a certificate is revoked"},
	{"sslcrldir", nil, "Gale does not check whether a certificate is revoked"},
	{"requirepeer", nil, "Gale does not check who owns a socket"},
	{"gssencmode", []string{"disable", "prefer"}, "Gale encrypts with TLS, and not with GSSAPI"},
	{"replication", []string{"0", "false", "off", "no"}, "a replication connection cannot write rows"},
	{"target_session_attrs", []string{"any", "read-write", "primary", "prefer-standby"}, "the bolt needs a server that it can write to"},
}

// check names a parameter that is unsupported. It quotes no value.
func (p parameters) check() error {
	for _, u := range unsupported {
		if p[u.name] != "" && !slices.Contains(u.harmless, strings.ToLower(p[u.name])) {
			return fmt.Errorf("remove the parameter %s: %s", u.name, u.why)
		}
	}
	return nil
}

// hosts returns nil unless each is named. The client's default for a host would be one of the node's own sockets.
func (p parameters) hosts() []string {
	hosts := strings.Split(p["host"], ",")
	if slices.ContainsFunc(hosts, func(host string) bool {
		host = strings.TrimSpace(host)
		return host == "" || host[0] == ':' && !strings.HasPrefix(host, "::")
	}) {
		return nil
	}
	return hosts
}

var (
	// urlShape allows one @, before the hosts. Any other may be the end of a password, part of which would be taken for a host.
	urlShape = regexp.MustCompile(`^postgres(?:ql)?://(?:[^@/]*@)?([^@/?]*)(?:/[^@?]*)?(?:\?([^@]*))?$`)
	// keyword is one pair of libpq's other form, such as host=db or password = 'a b'.
	keyword = regexp.MustCompile(`(?s)^[\s\v]*([\w.]+)[\s\v]*=[\s\v]*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s\v\\'])(?:\\.|[^\s\v\\])*)|$)[\s\v]*`)
	escaped = regexp.MustCompile(`(?s)\\(.)`)
)

// parseParameters reads the hosts and the named parameters of a connection string in either form. Unlike the client
// library, it adds no defaults and opens no file, so it can run where a job is submitted. A URL's hosts keep their ports.
func parseParameters(address string) (p parameters, ok bool) {
	p = parameters{}
	if parts := urlShape.FindStringSubmatch(address); parts != nil {
		for _, pair := range append([]string{"host=" + parts[1]}, strings.Split(parts[2], "&")...) {
			name, value, _ := strings.Cut(pair, "=")
			name, _ = url.PathUnescape(name) // the client refuses a bad escape
			value, _ = url.PathUnescape(value)
			p[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
		return p, true
	}
	for address != "" {
		pair := keyword.FindStringSubmatch(address)
		if pair == nil {
			return nil, false
		}
		p[pair[1]] = escaped.ReplaceAllString(pair[2]+pair[3], "$1")
		address = address[len(pair[0]):]
	}
	return p, true
}

// withHost adds hosts, which must need no escapes, to a connection string that parses.
func withHost(address, hosts string) string {
	switch {
	case !urlShape.MatchString(address):
		return "host=" + hosts + " " + address
	case strings.HasSuffix(address, "&"):
		return address + "host=" + hosts
	}
	return address + "&host=" + hosts
}
