package postgres

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func at(address string) Bolt { return Bolt{URL: topology.Secret{Text: address}, Table: "t"} }

func bothForms(pair string) []string {
	return []string{"postgres://u:hunter2@127.0.0.1/db?" + pair, "host=127.0.0.1 password = 'hunter2 \\'' " + strings.ReplaceAll(pair, "&", " ")}
}

func TestNoParameterOfLibpqIsSentToTheServer(t *testing.T) {
	// These are all of libpq 18's but host, service, and those that name a file which is read at once.
	const all = `hostaddr=127.0.0.1 port=1 dbname=d user=u password=p passfile=/none require_auth=scram-sha-256 channel_binding=prefer
		connect_timeout=3 client_encoding=auto application_name=gale fallback_application_name=gale keepalives=1 keepalives=0 keepalives_idle=30
		keepalives_interval=5 keepalives_count=3 tcp_user_timeout=9000 replication=false gssencmode=prefer gssencmode=disable sslmode=require
		requiressl=1 requiressl=0 sslnegotiation=postgres sslcompression=1 sslkeylogfile=/none sslpassword=p sslcertmode=allow sslcrl= sslcrldir=
		sslsni=1 requirepeer= ssl_min_protocol_version=TLSv1 ssl_max_protocol_version=TLSv1.3 min_protocol_version=3.0 max_protocol_version=3.0
		krbsrvname=postgres gsslib=gssapi gssdelegation=0 scram_client_key=a scram_server_key=a target_session_attrs=any load_balance_hosts=random
		oauth_issuer=a oauth_client_id=a oauth_client_secret=a oauth_scope=a`
	for pair := range strings.FieldsSeq(all) {
		for _, address := range bothForms(pair) {
			config, err := at(address).config()
			if err != nil || !maps.Equal(config.RuntimeParams, map[string]string{"application_name": "gale", "client_encoding": "UTF8"}) {
				t.Errorf("%s: %v, %+v", address, err, config)
			}
		}
	}
}

func TestAParameterThatCannotBeHonouredIsRefusedByName(t *testing.T) {
	for atSubmit, pairs := range map[bool]string{
		true:  "sslcrl=hunter2 sslcrldir=hunter2 requirepeer=hunter2 gssencmode=require replication=database target_session_attrs=standby",
		false: "keepalives_idle=hunter2 hostaddr=hunter2 hostaddr=127.0.0.1,127.0.0.1 ssl_max_protocol_version=TLSv1.1 requiressl=1&sslmode=disable",
	} {
		for pair := range strings.FieldsSeq(pairs) {
			name, _, _ := strings.Cut(pair, "=")
			for _, address := range bothForms(pair) {
				_, err := at(address).config()
				_, declared := at(address).Declare([]topology.Source{{Available: []string{"n"}}})
				text := fmt.Sprint(err, declared)
				if !topology.IsFatal(err) || (declared != nil) != atSubmit || !strings.Contains(text, name) || strings.Contains(text, "hunter2") {
					t.Errorf("%s: %s", address, text)
				}
			}
		}
	}
}

func TestHostsAreTriedAsLibpqWould(t *testing.T) {
	for address, want := range map[string]string{
		"host=a,b hostaddr=127.0.0.2,::1 port=1,2":                 "127.0.0.2:1 as a, 127.0.0.2:1, ::1:2 as b, ::1:2",
		"postgres://a:1,a:2?hostaddr=127.0.0.2,::1&requiressl=1":   "127.0.0.2:1 as a, ::1:2 as a",
		"postgres:///db?hostaddr=127.0.0.2&port=1&sslmode=disable": "127.0.0.2:1",
		"hostaddr=::1 port=1 sslmode=disable":                      "::1:1",
		"host='/a b' port=1 requiressl=1":                          "/a b:1",
	} {
		config, err := at(address).config()
		if err != nil {
			t.Fatal(address, err)
		}
		var got []string
		for _, r := range routesOf(config) {
			text := fmt.Sprint(r.Host, ":", r.Port)
			if r.TLSConfig != nil {
				text += " as " + r.TLSConfig.ServerName
			}
			got = append(got, text)
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q, want %s", address, got, want)
		}
	}
	for _, address := range []string{"host=", "host=a, user=u", "host='' hostaddr=::1", "dbname=d", "host=a 'b'", "host='a"} {
		if _, err := at(address).config(); !errors.Is(err, errURL) {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestVariablesThatAskForSafetyAreNotIgnored(t *testing.T) {
	t.Setenv("PGSSLMINPROTOCOLVERSION", "TLSv1.3")
	t.Setenv("PGREQUIRESSL", "1")
	t.Setenv("PGSSLCRL", "/none")
	t.Setenv("PGREQUIREPEER", "postgres")
	config, err := at("host=127.0.0.1").config()
	if err != nil || len(config.Fallbacks) > 0 || config.TLSConfig.MinVersion != tls.VersionTLS13 {
		t.Fatal(config, err)
	}
	for _, address := range []string{"host=127.0.0.1 sslmode=disable", "host=127.0.0.1 sslmode=verify-full sslcrl=''"} {
		if _, err := at(address).config(); err != nil {
			t.Error(address, err)
		}
	}
	verified := at("host=127.0.0.1 sslmode=verify-full")
	if _, err := jobtest.UseBolt(verified, jobtest.From("rows", "n")); !topology.IsFatal(err) || !strings.Contains(err.Error(), "PGSSLCRL") {
		t.Errorf("at a submit: %v", err)
	}
	if _, err := jobtest.UseBolt(verified, jobtest.From("rows", "n"), jobtest.Restarted()); !topology.IsTransient(err) {
		t.Errorf("after a restart: %v", err)
	}
}

// FuzzParameters checks that the client library finds the hosts that Gale does, and so none of its defaults.
func FuzzParameters(f *testing.F) {
	for _, seed := range []string{"host=a,b user = 'x y' host=\\'c", "postgres://u:p@a:1,[::1]/d?host=%2Fs", "user= host=a", "postgres://a&b?hostaddr=::1&"} {
		f.Add(seed)
	}
	f.Setenv("PGHOST", "/default")
	f.Fuzz(func(t *testing.T, address string) {
		given, ok := parseParameters(address)
		if !ok || given.hosts() == nil {
			return
		}
		// With these keys, it opens no file that the input names.
		config, err := pgconn.ParseConfigWithOptions(address, pgconn.ParseConfigOptions{ConnStringAllowedKeys: []string{"host", "hostaddr", "port", "user", "password", "dbname"}})
		if err == nil && slices.ContainsFunc(routesOf(config), func(r route) bool { return !strings.Contains(given["host"], r.Host) }) {
			t.Fatalf("it would connect to %s, and not %s", config.Host, given["host"])
		}
	})
}
