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
		Description: "It needs the secret, not a running cluster. A token is valid until the secret is changed.\n\n" +
			"Example:\n   curl -H \"Authorization: Bearer $(gale token)\" http://127.0.0.1:7700/api/v1/cluster",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "user", Value: "admin", Usage: "the `USER` who will own what it submits"},
			&cli.StringFlag{Name: "role", Value: string(auth.RoleAdmin), Usage: "its `ROLE`: admin, operator (changes only its own topologies) or viewer"},
		},
		Action: func(c *cli.Context) error {
			token, err := newToken(c)
			if err == nil {
				say(c.App.Writer, "%s", token)
			}
			return err
		},
	}
}

// newToken makes a token for the command's --user and --role.
func newToken(c *cli.Context) (string, error) {
	role, err := auth.ParseRole(c.String("role"))
	if err != nil {
		return "", misusef(c, "%w", err)
	}
	keys, err := clusterKeys()
	if err != nil {
		return "", err
	}
	token, err := keys.Token(auth.Identity{User: c.String("user"), Role: role})
	if err != nil {
		return "", misusef(c, "%w", err)
	}
	return token, nil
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

func uiCommand() *cli.Command {
	return &cli.Command{
		Name: "ui", Usage: "print a link that signs you in to the web UI", Before: expect(), Action: printLink,
		Description: "The link contains a token, so keep it as private as a password. That is GALE_TOKEN if it is set, or else an admin's.\n" +
			"With --user or --role it is a new token, which needs the secret.\n\nExample:\n   gale ui --user wallboard --role viewer",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "user", Value: "admin", Usage: "sign in as `USER`"},
			&cli.StringFlag{Name: "role", Value: string(auth.RoleAdmin), Usage: "sign in with a `ROLE`: admin, operator or viewer"},
		},
	}
}

// signInLink has the token in its fragment, which a browser sends to no server.
func signInLink(url, token string) string { return url + "/#token=" + token }

func printLink(c *cli.Context) error {
	config, err := client.Environment()
	token := config.Token
	if token == "" || c.IsSet("user") || c.IsSet("role") {
		token, err = newToken(c)
	}
	if err != nil {
		return err
	}
	api, err := client.New(config)
	if err != nil {
		return err
	}
	defer api.Close()
	// Any call finds a node that is up and takes the credentials.
	if _, err := api.Cluster(c.Context); err != nil {
		return err
	}
	say(c.App.Writer, "%s", signInLink(api.URL(), token))
	return nil
}
