package main

import (
	"crypto/tls"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/internal/secure"
)

func tlsFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "tls", Usage: "use TLS, and verify the servers by the system's authorities"},
		&cli.StringFlag{Name: "tls-ca-file", Usage: "use TLS, and verify the servers by the authority in this `FILE`"},
	}
}

// tlsConfig returns nil for plain connections.
func tlsConfig(c *cli.Context) (*tls.Config, error) {
	path := c.String("tls-ca-file")
	if path == "" && !c.Bool("tls") {
		return nil, nil
	}
	config, err := secure.Trusting(path)
	if err != nil {
		return nil, usage(c, "--tls-ca-file: %v", err)
	}
	return config, nil
}

// untrusted returns a failure if err comes from a server's certificate, and else nil.
func untrusted(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		return nil
	}
	return &failure{err, exitFailed, "Name the cluster's ca.crt with --tls-ca-file, and reach each node under a host that its certificate has."}
}
