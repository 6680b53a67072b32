package tlsconfig_test

import (
	"crypto/tls"
	"fmt"
	"log"

	"github.com/galestream/gale/components/tlsconfig"
)

// A connector has a *Settings among its own. It calls Check in Declare, and Config when a task opens, since
// the files are on the nodes.
func ExampleSettings() {
	settings := &tlsconfig.Settings{ServerName: "db.example.com"}
	if err := settings.Check(); err != nil {
		log.Panic(err)
	}
	config, err := settings.Config()
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(config.ServerName, "with at least", tls.VersionName(config.MinVersion))

	settings.Cert = "/etc/gale/client.pem"
	fmt.Println(settings.Check())
	// Output:
	// db.example.com with at least TLS 1.2
	// with.tls: cert and key go together; give both or neither
}
