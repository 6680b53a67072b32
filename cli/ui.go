package cli

import (
	"cmp"
	"context"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/internal/auth"
	"github.com/urfave/cli/v2"
)

func uiCommand() *cli.Command {
	return &cli.Command{
		Name: "ui", Usage: "print a link that signs you in to the web UI", Before: expect(), Action: printLink,
		Description: "The link holds a token, so share it only as you would that. It is GALE_TOKEN, or else an admin's.\n" +
			"With --user or --role it is a new one, which needs the secret.\n\nExample:\n   gale ui --user wallboard --role viewer",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "user", Value: "admin", Usage: "sign in as `USER`"},
			&cli.StringFlag{Name: "role", Value: string(auth.RoleAdmin), Usage: "sign in with a `ROLE`: admin, operator or viewer"},
		},
	}
}

// signInLink has the token in its fragment, which a browser sends to no server.
func signInLink(url, token string) string { return url + "/#token=" + token }

func printLink(c *cli.Context) error {
	role, err := auth.ParseRole(c.String("role"))
	if err != nil {
		return misusef(c, "%w", err)
	}
	config, err := client.Environment()
	if err != nil {
		return err
	}
	token := config.Token
	if token == "" || c.IsSet("user") || c.IsSet("role") {
		keys, err := clusterKeys()
		if err != nil {
			return err
		}
		token, err = keys.Token(auth.Identity{User: c.String("user"), Role: role})
		if err != nil {
			return misusef(c, "%w", err)
		}
	}
	url, err := answering(c.Context, config)
	if err == nil {
		say(c.App.Writer, "%s", signInLink(url, token))
	}
	return err
}

// answering returns the URL of the first node that takes the client's credentials.
func answering(ctx context.Context, config client.Config) (string, error) {
	var first error
	for _, url := range config.URLs {
		config.URLs = []string{url}
		api, err := client.New(config)
		if err != nil {
			return "", err
		}
		_, err = api.Cluster(ctx)
		api.Close()
		if !client.Unavailable(err) {
			return url, err
		}
		first = cmp.Or(first, err)
	}
	return "", first
}
