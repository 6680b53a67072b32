package postgres

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/galestream/gale/topology"
)

const connectTimeout = 10 * time.Second

var errURL = topology.Fatal(errors.New("url must be like postgres://user:password@host:5432/database?sslmode=require, with a host, valid parameters, and any @, / or % within a part escaped"))

// config reads the secrets. Its errors quote no part of them. A variable or file that one node lacks is not fatal.
func (b Bolt) config() (*pgconn.Config, error) {
	address, err := b.URL.Reveal()
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	if !namesItsHosts(address) {
		return nil, errURL
	}
	config, err := pgconn.ParseConfig(address)
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("url: %w", file)
	} else if err != nil {
		return nil, errURL
	}
	password, err := b.Password.Reveal()
	if err != nil {
		return nil, fmt.Errorf("password: %w", err)
	}
	config.Password, config.ConnectTimeout = cmp.Or(password, config.Password), cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "gale")
	config.RuntimeParams["client_encoding"] = "UTF8"
	secure, err := b.TLS.Config()
	if secure != nil {
		forHost := func(host string) *tls.Config {
			c := secure.Clone()
			c.ServerName = cmp.Or(c.ServerName, host)
			return c
		}
		config.TLSConfig = forHost(config.Host)
		for _, fallback := range config.Fallbacks {
			fallback.TLSConfig = forHost(fallback.Host)
		}
	}
	return config, err
}

// urlShape allows one @, before the hosts. Any other may be the end of a password, part of which would be taken for a host.
var urlShape = regexp.MustCompile(`^postgres(?:ql)?://(?:[^@/]*@)?([^@/?]*)(?:/[^@?]*)?(?:\?([^@]*))?$`)

// namesItsHosts reports whether a URL leaves no host to the client's defaults, which are the node's own sockets.
func namesItsHosts(address string) bool {
	parts := urlShape.FindStringSubmatch(address)
	if parts == nil {
		return false
	}
	hosts, err := url.PathUnescape(parts[1])
	for parameter := range strings.SplitSeq(parts[2], "&") {
		name, value, _ := strings.Cut(parameter, "=")
		name, _ = url.PathUnescape(name)
		if strings.TrimSpace(name) == "host" { // the client refuses a bad escape
			hosts, err = url.PathUnescape(value)
		}
	}
	return err == nil && !slices.ContainsFunc(strings.Split(hosts, ","), func(host string) bool {
		host = strings.TrimSpace(host)
		return host == "" || host[0] == ':'
	})
}
