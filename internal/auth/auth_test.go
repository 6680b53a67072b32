package auth

import (
	"bytes"
	"crypto/tls"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const testSecret = "sixteen letters!"

var (
	ours    = must(NewKeys(testSecret))
	foreign = must(NewKeys(NewSecret()))
)

// connected returns the two ends of a loopback connection.
func connected(t *testing.T) (dialed, accepted net.Conn) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	dialed = must(net.Dial("tcp", listener.Addr().String()))
	accepted = must(listener.Accept())
	for _, conn := range []net.Conn{dialed, accepted} {
		t.Cleanup(func() { conn.Close() })
		if err := conn.SetDeadline(time.Now().Add(10 * time.Second)); err != nil {
			t.Fatal(err)
		}
	}
	return dialed, accepted
}

func TestShortSecretIsRefusedByName(t *testing.T) {
	for _, secret := range []string{"", testSecret[1:]} {
		if _, err := NewKeys(secret); err == nil || !strings.Contains(err.Error(), "GALE_SECRET") {
			t.Errorf("NewKeys(%q): %v", secret, err)
		}
	}
}

func TestKeysDependOnTheSecretAlone(t *testing.T) {
	again := must(NewKeys(testSecret))
	for name, get := range map[string]func(*Keys) []byte{
		"CA":       (*Keys).CAPEM,
		"gossip":   (*Keys).GossipKey,
		"topology": func(k *Keys) []byte { return k.TopologyKey("a") },
	} {
		if !bytes.Equal(get(ours), get(again)) || bytes.Equal(get(ours), get(foreign)) {
			t.Errorf("the %s key does not follow the secret", name)
		}
	}
}

func TestWhoPassesTLS(t *testing.T) {
	api := must(ours.APIServerTLS("127.0.0.1", "gale.example"))
	apiClient := func(host string) *tls.Config {
		config := must(TrustCA(ours.CAPEM()))
		config.ServerName = host
		return config
	}
	showing := func(certificate tls.Certificate) *tls.Config {
		config := ours.PeerClientTLS()
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
		return config
	}
	for name, c := range map[string]struct {
		client, server *tls.Config
		passes, isNode bool
	}{
		"node":                  {must(NewKeys(testSecret)).PeerClientTLS(), ours.PeerServerTLS(), true, true},
		"worker":                {must(WorkerClientTLS(ours.CAPEM())), ours.PeerServerTLS(), true, false},
		"API by address":        {apiClient("127.0.0.1"), api, true, false},
		"API by name":           {apiClient("gale.example"), api, true, false},
		"API by another name":   {apiClient("other.example"), api, false, false},
		"foreign server":        {ours.PeerClientTLS(), foreign.PeerServerTLS(), false, false},
		"foreign client":        {showing(foreign.authority.node), ours.PeerServerTLS(), false, false},
		"API leaf as a client":  {showing(api.Certificates[0]), ours.PeerServerTLS(), false, false},
		"API leaf as peer port": {ours.PeerClientTLS(), api, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			dialed, accepted := connected(t)
			clientErr := make(chan error, 1)
			go func() { clientErr <- tls.Client(dialed, c.client).Handshake() }()
			server := tls.Server(accepted, c.server)
			serverErr := server.Handshake()
			state := server.ConnectionState()
			if passed := <-clientErr == nil && serverErr == nil; passed != c.passes || IsNode(&state) != c.isNode {
				t.Errorf("passed %v, node %v, server error %v", passed, IsNode(&state), serverErr)
			}
		})
	}
	if _, err := ours.APIServerTLS(nodeName); err == nil {
		t.Error("an API certificate was issued in the name of nodes")
	}
}

func TestTokens(t *testing.T) {
	ada := Identity{User: "ada", Role: RoleViewer}
	if got, err := ours.Verify(must(ours.Token(ada))); err != nil || got != ada {
		t.Errorf("Verify = %v, %v", got, err)
	}
	if _, err := ours.Token(Identity{User: "ada", Role: "root"}); err == nil {
		t.Error("a token was made for an unknown role")
	}
	admin := jwt.MapClaims{"sub": "ada", "role": "admin"}
	for name, token := range map[string]string{
		"empty":           "",
		"foreign":         must(foreign.Token(ada)),
		"unsigned":        must(jwt.NewWithClaims(jwt.SigningMethodNone, admin).SignedString(jwt.UnsafeAllowNoneSignatureType)),
		"other algorithm": must(jwt.NewWithClaims(jwt.SigningMethodHS512, admin).SignedString(ours.tokenKey())),
		"no role":         must(jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"sub": "ada"}).SignedString(ours.tokenKey())),
	} {
		if _, err := ours.Verify(token); err == nil {
			t.Errorf("%s token was accepted", name)
		}
	}
}

func TestBearerOpensOneTopology(t *testing.T) {
	bearer := ours.TopologyKey("a").Bearer()
	if !ours.VerifyWorker("a", bearer) {
		t.Error("the topology's own bearer was refused")
	}
	if ours.VerifyWorker("b", bearer) || foreign.VerifyWorker("a", bearer) || ours.VerifyWorker("a", "") {
		t.Error("a wrong bearer was accepted")
	}
}
