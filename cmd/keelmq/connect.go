package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/client"
)

// clusterNameServers are those of "keelmq cluster". The first is also a lone node's.
const clusterNameServers = "127.0.0.1:9876;127.0.0.1:9877;127.0.0.1:9878"

func jsonFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print JSON"} }

// clientFlags returns a command's own flags and those that every client command has.
func clientFlags(own ...cli.Flag) []cli.Flag {
	return append(append(own, tlsFlags()...),
		&cli.StringFlag{
			Name: "namesrv", Aliases: []string{"n"}, EnvVars: []string{"NAMESRV_ADDR"}, Value: clusterNameServers,
			Usage: "name servers, as a `LIST` of host:port with semicolons between",
		},
		&cli.DurationFlag{Name: "timeout", Value: 10 * time.Second, Usage: "retry a request for this `DURATION`"},
		&cli.StringFlag{Name: "access-key", Usage: "sign requests as the account with this `KEY`"},
		&cli.StringFlag{Name: "secret-file", Usage: "the `FILE` with that account's secret key, unless " + secretVariable + " holds it"},
		jsonFlag(),
	)
}

// secretVariable has no flag, since other users can see a command line.
const secretVariable = "KEELMQ_SECRET_KEY"

func credentials(c *cli.Context) (account acl.Credentials, err error) {
	account = acl.Credentials{AccessKey: c.String("access-key"), SecretKey: acl.Secret(os.Getenv(secretVariable))}
	if path := c.String("secret-file"); path != "" {
		if account.SecretKey, err = acl.ReadSecret(path); err != nil {
			return account, usage(c, "--secret-file: %v", err)
		}
	}
	if (account.AccessKey == "") != (account.SecretKey == "") {
		return account, usage(c, "give both --access-key and a secret key, from --secret-file or %s", secretVariable)
	}
	return account, nil
}

// connected makes the action of a client command. Its context ends at the first
// Ctrl-C, so that it can finish cleanly; a second one ends the process.
func connected(action func(*cli.Context, *client.Client) error, options ...client.Option) cli.ActionFunc {
	return func(c *cli.Context) error {
		ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop)
		c.Context = ctx
		account, err := credentials(c)
		if err != nil {
			return err
		}
		settings, err := tlsConfig(c)
		if err != nil {
			return err
		}
		mq, err := client.Connect(ctx, c.String("namesrv"), append(options, client.WithTLS(settings),
			client.WithTimeout(c.Duration("timeout")), client.WithCredentials(account.AccessKey, string(account.SecretKey)))...)
		if failed := untrusted(err); failed != nil {
			return failed
		} else if errors.Is(err, client.ErrUnavailable) {
			return &failure{err, exitUnavailable, `Start a cluster with "keelmq cluster", or name a running one with --namesrv or NAMESRV_ADDR.`}
		} else if err != nil {
			return err
		}
		defer mq.Close() // actions close what has something to report
		return action(c, mq)
	}
}
