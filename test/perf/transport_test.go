package perf

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/cmd/keelmq/bench"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/remoting"
)

// BenchmarkTransport gives the price of each protection on three nodes, for the
// workloads of "keelmq bench send" and "keelmq bench read". Run it with -benchtime 1x.
func BenchmarkTransport(b *testing.B) {
	keys := procstest.NewKeys(b)
	for _, setup := range []struct {
		name  string
		flags []string
		full  bool
	}{
		{name: "plain"},
		{name: "peer-TLS", flags: keys.PeerFlags},
		{name: "peer-and-client-TLS-and-ACL", flags: slices.Concat(keys.PeerFlags, keys.ClientFlags), full: true},
	} {
		b.Run(setup.name, func(b *testing.B) {
			work := bench.Options{
				Topic: "transport", Queues: 8, Size: 1 << 10, Batch: 1, InFlight: 256, Connections: 4, Pull: 32,
				Warmup: time.Second, Duration: 4 * time.Second,
			}
			var admin acl.Credentials
			var err error
			if setup.full {
				admin = acl.Credentials{AccessKey: "keelmq-admin", SecretKey: acl.NewSecret()}
				work.Signer = remoting.NewSigner(admin)
				work.TLS, err = secure.Trusting(keys.CAFile)
				require.NoError(b, err)
			}
			var names []string
			for _, n := range procstest.Start(b, procs.Options{Flags: setup.flags, Admin: admin}).Nodes {
				names = append(names, n.NamesrvAddr)
			}
			mq, err := client.Connect(b.Context(), strings.Join(names, ";"), client.WithTLS(work.TLS), client.WithCredentials(admin.AccessKey, string(admin.SecretKey)))
			require.NoError(b, err)
			defer mq.Close()

			sent, err := bench.Send(b.Context(), mq, work)
			require.NoError(b, err)
			work.Warmup = 0 // it would use the backlog up
			read, err := bench.Read(b.Context(), mq, work)
			require.NoError(b, err)
			require.Zero(b, sent.Errors+read.Errors, sent.FirstError+read.FirstError)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(sent.MessagesPerSecond, "sends/s")
			b.ReportMetric(float64(sent.P99Micros)/1000, "send-p99-ms")
			b.ReportMetric(read.MessagesPerSecond, "reads/s")
		})
	}
}
