package postgres

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/galestream/gale/topology"
)

// connectTimeout is for each host.
const connectTimeout = 10 * time.Second

var errURL = topology.Fatal(errors.New("url must be like postgres://user:password@host:5432/database?sslmode=require or host=db user=gale, with a host, valid parameters, and any @, / or % within a part of a URL escaped"))

// variableError is the fault of a variable in this node's environment.
type variableError struct{ error }

// config reads the secrets. Its errors quote no part of them. A variable or file that one node lacks is not fatal.
func (b Bolt) config() (*pgconn.Config, error) {
	address, err := b.URL.Reveal()
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	config, hosts, err := parseConfig(address)
	if err != nil {
		return nil, err
	}
	password, err := b.Password.Reveal()
	if err != nil {
		return nil, fmt.Errorf("password: %w", err)
	}
	secure, err := b.TLS.Config()
	if err != nil {
		return nil, err
	}
	config.Password = cmp.Or(password, config.Password)
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	// Whatever target_session_attrs says, a host that is read-only is of no use, and must not hide the next.
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite

	routes := routesOf(config)
	if secure != nil {
		for _, r := range routes {
			r.TLSConfig = secure.Clone()
			r.TLSConfig.ServerName = cmp.Or(secure.ServerName, r.Host)
		}
	}
	p, err := takeLeftOver(config.RuntimeParams, routes)
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], p["fallback_application_name"], "gale")
	config.RuntimeParams["client_encoding"] = "UTF8"
	err = cmp.Or(p.setKeepAlive(config), p.setAddresses(routes, hosts), p.setTLSVersions(routes))
	if err == nil {
		err = p.setRoutes(config, routes)
	}
	if err != nil {
		return nil, topology.Fatal(fmt.Errorf("url: %w", err))
	}
	return config, nil
}

func parseConfig(address string) (config *pgconn.Config, hosts int, err error) {
	given, ok := parseParameters(address)
	if err := given.check(); err != nil {
		return nil, 0, topology.Fatal(fmt.Errorf("url: %w", err))
	}
	if _, err := parseAddresses(given["hostaddr"]); err == nil && given.hosts() == nil {
		address = withHost(address, given["hostaddr"])
		given, ok = parseParameters(address)
	}
	if !ok || given.hosts() == nil {
		return nil, 0, errURL
	}
	config, err = pgconn.ParseConfig(address)
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, 0, fmt.Errorf("url: %w", file)
	} else if err != nil {
		return nil, 0, errURL
	}
	return config, len(given.hosts()), nil
}

// route is a way to connect: a host, with or without TLS.
type route = *pgconn.FallbackConfig

// routesOf lists them in the order in which they are tried.
func routesOf(config *pgconn.Config) []route {
	return append([]route{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
}

func isSocket(r route) bool { return strings.HasPrefix(r.Host, "/") }

// takeLeftOver removes libpq's own parameters from the settings for the server, and returns them with their defaults.
func takeLeftOver(settings map[string]string, routes []route) (parameters, error) {
	verifies := slices.ContainsFunc(routes, func(r route) bool {
		return r.TLSConfig != nil && (!r.TLSConfig.InsecureSkipVerify || r.TLSConfig.VerifyPeerCertificate != nil)
	})
	encrypts := slices.ContainsFunc(routes, func(r route) bool { return r.TLSConfig != nil })
	// A node's variables are also for its other clients, so those that libpq would not use here are no obstacle.
	unused := map[string]bool{"sslcrl": !verifies, "sslcrldir": !verifies, "requiressl": !encrypts, "requirepeer": !slices.ContainsFunc(routes, isSocket)}
	p := parameters{}
	for name, variable := range leftOver {
		value, given := settings[name]
		delete(settings, name)
		if !given && variable != "" && !unused[name] {
			value = os.Getenv(variable)
		}
		p[name] = value
		err := parameters{name: value}.check()
		if err != nil && given {
			return nil, topology.Fatal(fmt.Errorf("url's service: %w", err))
		} else if err != nil {
			return nil, variableError{fmt.Errorf("this node's %s sets %s: %w", variable, name, err)}
		}
	}
	return p, nil
}

// setKeepAlive keeps Go's defaults, by which a dead connection is noticed in minutes, for what is not given.
func (p parameters) setKeepAlive(config *pgconn.Config) error {
	n := map[string]int{"keepalives": 1}
	for _, name := range []string{"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"} {
		if p[name] == "" {
			continue
		}
		value, err := strconv.ParseInt(strings.TrimSpace(p[name]), 10, 32)
		if err != nil {
			return fmt.Errorf("the parameter %s must be a whole number", name)
		}
		n[name] = max(0, int(value))
	}
	// A negative KeepAlive turns it off unless the config enables it.
	dialer := net.Dialer{KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable:   n["keepalives"] != 0,
		Idle:     time.Duration(n["keepalives_idle"]) * time.Second,
		Interval: time.Duration(n["keepalives_interval"]) * time.Second,
		Count:    n["keepalives_count"],
	}}
	config.DialFunc = metered(dialer.DialContext)
	return nil
}

var errHostaddr = errors.New("the parameter hostaddr must have one IP address for each host, and no host may be a socket")

func parseAddresses(list string) ([]string, error) {
	addresses := strings.Split(list, ",")
	for _, address := range addresses {
		if _, err := netip.ParseAddr(address); err != nil {
			return nil, errHostaddr
		}
	}
	return addresses, nil
}

// setAddresses applies hostaddr. TLS still verifies the host's name.
func (p parameters) setAddresses(routes []route, hosts int) error {
	if p["hostaddr"] == "" {
		return nil
	}
	addresses, err := parseAddresses(p["hostaddr"])
	if err != nil || len(addresses) != hosts || slices.ContainsFunc(routes, isSocket) {
		return errHostaddr
	}
	for i, r := range routes {
		r.Host = addresses[i*len(addresses)/len(routes)] // each host has as many routes as the others
	}
	return nil
}

// setTLSVersions allows nothing below TLS 1.2, which is Go's limit.
func (p parameters) setTLSVersions(routes []route) error {
	versions := map[string]uint16{"": 0, "tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}
	least, knownLeast := versions[strings.ToLower(p["ssl_min_protocol_version"])]
	most, knownMost := versions[strings.ToLower(p["ssl_max_protocol_version"])]
	least = max(least, tls.VersionTLS12)
	if !knownLeast || !knownMost || most != 0 && most < least {
		return errors.New("the parameters ssl_min_protocol_version and ssl_max_protocol_version must allow TLSv1.2 or TLSv1.3")
	}
	for _, r := range routes {
		if r.TLSConfig != nil {
			r.TLSConfig.MinVersion = max(r.TLSConfig.MinVersion, least)
			r.TLSConfig.MaxVersion = most
		}
	}
	return nil
}

// setRoutes undoes routesOf. It leaves out those that requiressl forbids.
func (p parameters) setRoutes(config *pgconn.Config, routes []route) error {
	if strings.HasPrefix(p["requiressl"], "1") {
		routes = slices.DeleteFunc(routes, func(r route) bool { return r.TLSConfig == nil && !isSocket(r) })
	}
	if len(routes) == 0 {
		return errors.New("the parameter requiressl contradicts sslmode=disable")
	}
	config.Host, config.Port, config.TLSConfig = routes[0].Host, routes[0].Port, routes[0].TLSConfig
	config.Fallbacks = routes[1:]
	return nil
}
