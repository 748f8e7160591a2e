package secure

import "crypto/tls"

// Throwaway returns the settings of a port that presents a new certificate, for which nobody vouches.
// It serves the clients that insist on TLS and verify nothing.
func Throwaway(name string, hosts ...string) (*tls.Config, error) {
	authority, err := NewAuthority()
	if err != nil {
		return nil, err
	}
	pair, err := authority.Issue(name, hosts...)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	return &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12, DynamicRecordSizingDisabled: true}, err
}
