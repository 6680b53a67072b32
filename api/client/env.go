package client

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/devcluster"
	"github.com/galestream/gale/internal/network"
)

// DefaultURL is where a cluster is looked for when nothing says otherwise.
const DefaultURL = "http://127.0.0.1:7700"

// Config says how to reach a cluster.
type Config struct {
	// URLs are those of any of its nodes.
	URLs []string
	// Token is sent with every call. Without one, an admin's is made from Secret.
	Token  string
	Secret string
	// CA is the PEM certificate that HTTPS is checked against. Without one it is that of Secret, or else the system's.
	CA []byte
}

// Environment reads GALE_ADDR, GALE_TOKEN, GALE_SECRET and GALE_CA (a file). What they leave out comes
// from a running `gale dev`, whose secret is used only for its own addresses.
func Environment() (Config, error) {
	c := Config{Token: strings.TrimSpace(os.Getenv("GALE_TOKEN")), Secret: os.Getenv("GALE_SECRET")}
	for addr := range strings.SplitSeq(os.Getenv("GALE_ADDR"), ",") {
		addr = strings.TrimSpace(addr)
		if addr == "" {
			continue
		}
		base, err := baseURL(addr)
		if err != nil {
			return c, fmt.Errorf("GALE_ADDR: %w", err)
		}
		c.URLs = append(c.URLs, base)
	}
	if path := os.Getenv("GALE_CA"); path != "" {
		var err error
		c.CA, err = os.ReadFile(path)
		if err != nil {
			return c, fmt.Errorf("GALE_CA: %w", err)
		}
	}
	for _, dev := range devcluster.Running() {
		foreign := slices.ContainsFunc(c.URLs, func(u string) bool {
			return !slices.Contains(dev.URLs, strings.Replace(u, "//localhost:", "//127.0.0.1:", 1))
		})
		if !foreign && (c.Secret == "" || c.Secret == dev.Secret) {
			c.Secret = dev.Secret
			if len(c.URLs) == 0 {
				c.URLs = dev.URLs
			}
			break
		}
	}
	if len(c.URLs) == 0 {
		c.URLs = []string{DefaultURL}
	}
	return c, nil
}

// baseURL takes a URL or a bare HOST:PORT.
func baseURL(addr string) (string, error) {
	if !strings.Contains(addr, "://") {
		addr = network.APIURL(addr)
	}
	u, err := url.Parse(addr)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return "", fmt.Errorf("%q is not a URL like %s", addr, DefaultURL)
	case u.Scheme == "http" && !network.IsLoopback(u.Hostname()):
		return "", fmt.Errorf("%s would send the token unencrypted; use https, which the API serves on every address but loopback", addr)
	}
	return strings.TrimRight(addr, "/"), nil
}

// ErrNoSecret means that there is neither a secret nor a token.
var ErrNoSecret = errors.New("no cluster to use: start one with `gale dev`, or set GALE_SECRET (or GALE_TOKEN) and GALE_ADDR")

// credentials derives the token and the CA from the secret, where they are not given.
func (c *Config) credentials() error {
	if c.Secret == "" {
		if c.Token == "" {
			return ErrNoSecret
		}
		return nil
	}
	keys, err := auth.NewKeys(c.Secret)
	if err != nil {
		return err
	}
	if c.CA == nil {
		c.CA = keys.CAPEM()
	}
	if c.Token == "" {
		c.Token, err = keys.Token(auth.Identity{User: "admin", Role: auth.RoleAdmin})
	}
	return err
}
