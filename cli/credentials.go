package cli

import (
	"errors"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/internal/auth"
	"github.com/urfave/cli/v2"
)

// clusterKeys come from GALE_SECRET, or from a running `gale dev`.
func clusterKeys() (*auth.Keys, error) {
	config, err := client.Environment()
	if err != nil {
		return nil, err
	}
	if config.Secret == "" {
		return nil, errors.New("this needs the cluster's secret: set GALE_SECRET, or start `gale dev`")
	}
	return auth.NewKeys(config.Secret)
}

func tokenCommand() *cli.Command {
	return &cli.Command{
		Name: "token", Usage: "print an API token", Before: expect(),
		Description: "It needs the secret, not a running cluster. A token lasts as long as the secret does.\n\n" +
			"Example:\n   curl -H \"Authorization: Bearer $(gale token)\" http://127.0.0.1:7700/api/v1/cluster",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "user", Value: "admin", Usage: "the `USER` who will own what it submits"},
			&cli.StringFlag{Name: "role", Value: string(auth.RoleAdmin), Usage: "its `ROLE`: admin, operator (changes only its own topologies) or viewer"},
		},
		Action: func(c *cli.Context) error {
			role, err := auth.ParseRole(c.String("role"))
			if err != nil {
				return misusef(c, "%w", err)
			}
			keys, err := clusterKeys()
			if err != nil {
				return err
			}
			token, err := keys.Token(auth.Identity{User: c.String("user"), Role: role})
			if err != nil {
				return misusef(c, "%w", err)
			}
			say(c.App.Writer, "%s", token)
			return nil
		},
	}
}

func caCommand() *cli.Command {
	return &cli.Command{
		Name: "ca", Usage: "print the certificate that the API's HTTPS is checked against", Before: expect(),
		Description: "Example:\n   gale ca > gale-ca.pem    # for curl --cacert, or GALE_CA",
		Action: func(c *cli.Context) error {
			keys, err := clusterKeys()
			if err == nil {
				_, err = c.App.Writer.Write(keys.CAPEM())
			}
			return err
		},
	}
}
