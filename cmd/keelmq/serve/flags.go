package serve

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/node"
)

func flags(o *node.Options) []cli.Flag {
	text := func(name string, into *string, usage string) cli.Flag {
		return &cli.StringFlag{Name: name, Value: *into, Destination: into, Usage: usage}
	}
	duration := func(name string, into *time.Duration, usage string) cli.Flag {
		return &cli.DurationFlag{Name: name, Value: *into, Destination: into, Usage: usage}
	}
	toggle := func(name string, into *bool, usage string) cli.Flag {
		return &cli.BoolFlag{Name: name, Value: *into, Destination: into, Usage: usage}
	}
	// parsed is a flag whose text needs more than the library can do.
	parsed := func(name, shown, usage string, parse func(string) error) cli.Flag {
		return &cli.StringFlag{Name: name, DefaultText: shown, Usage: usage, Action: func(_ *cli.Context, value string) error {
			if err := parse(value); err != nil {
				return fmt.Errorf("--%s: %w", name, err)
			}
			return nil
		}}
	}
	return []cli.Flag{
		ConfigFlag(),
		&cli.BoolFlag{Name: "check", Usage: "check the settings, print those that are set, and exit"},
		text("id", &o.ID, "this member's `name`"),
		text("data", &o.DataDir, "data `folder`, locked while in use"),
		parsed("peers", "this node alone", "every member's peer address: `n0=host:port,n1=...`", func(s string) (err error) {
			o.Peers, err = ParsePeers(s)
			return err
		}),
		text("broker-addr", &o.BrokerAddr, "`address` to listen on for producers and consumers"),
		text("vip-addr", &o.VIPAddr, "`address` of the VIP channel, which some Java clients use, or off (default: two ports below --broker-addr)"),
		text("grpc-addr", &o.GRPCAddr, "`address` to listen on for RocketMQ 5's gRPC clients, or off (default: 127.0.0.1:8081 while --broker-addr has its default, else off)"),
		text("namesrv-addr", &o.NamesrvAddr, "`address` to listen on as a name server"),
		text("http-addr", &o.HTTPAddr, "`address` to listen on for the console, /metrics, /readyz, /healthz and /status"),
		text("admin-key", &o.Admin.AccessKey, "access `key` of the built-in admin account; with it, clients must sign their requests"),
		parsed("admin-secret-file", "none", "`file` that holds that account's secret key", func(path string) (err error) {
			o.Admin.SecretKey, err = acl.ReadSecret(path)
			return err
		}),
		toggle("allow-anonymous", &o.AllowAnonymous, "give unsigned requests every right, while clients move to accounts"),
		text("cluster-key-file", &o.ClusterKeyFile, "`file` with the secret that members prove to each other"),
		text("tls-mode", (*string)(&o.TLSMode), "`mode` of the client ports: disabled, permissive or enforcing (default: enforcing, with a certificate)"),
		text("tls-cert-file", &o.TLSCertFile, "PEM `file` with this node's certificate chain, read again when it changes"),
		text("tls-key-file", &o.TLSKeyFile, "PEM `file` with its key"),
		text("tls-ca-file", &o.TLSCAFile, "PEM `file` of authorities that vouch for other brokers and name servers (default: the system's)"),
		toggle("namesrv-tls", &o.NamesrvTLS, "use TLS to register with --namesrv"),
		text("console", (*string)(&o.Console), "the web console's `mode`: on, read-only or off"),
		parsed("console-hosts", "none", "host `names` under which the console answers, besides localhost and IP addresses", func(s string) error {
			o.ConsoleHosts = split(s)
			return nil
		}),
		text("advertise", &o.Advertise, "broker `address` to put in routes, which all members may share (default: --broker-addr)"),
		text("cluster-name", &o.ClusterName, "the cluster's `name`, as in RocketMQ"),
		text("broker-name", &o.BrokerName, "this group's `name`, as in RocketMQ"),
		parsed("namesrv", "this group's own", "name servers to register with: `a:9876;b:9876`", func(s string) error {
			o.Namesrv = split(s)
			return nil
		}),
		duration("scan-interval", &o.ScanInterval, "how often the leader looks for silent clients and brokers"),
		duration("client-expiry", &o.ClientExpiry, "how long a client may be silent"),
		duration("broker-expiry", &o.BrokerExpiry, "how long a registered broker may be silent"),
		duration("leader-idle", &o.LeaderIdle, "how long the leader may be silent before it is replaced"),
		duration("drain", &o.Drain, "how long a stopping node relays for clients that are still connected"),
		parsed("segment-size", humanize.IBytes(uint64(o.SegmentSize)), "`size` of a log file", sizeInto(&o.SegmentSize)),
		duration("retention", &o.Retention, "how long messages are kept"),
		parsed("retention-size", "none", "`size` above which the oldest messages go sooner", sizeInto(&o.RetentionSize)),
		duration("scrub-interval", &o.ScrubInterval, "the time over which one check of the whole log for damage is spread"),
		parsed("max-message-size", "4MiB", "`size` of the largest body, at most 16320KiB", sizeInto(&o.MaxMessageSize)),
		toggle("auto-create-topics", &o.AutoCreateTopics, "let a send create its topic"),
		toggle("auto-create-groups", &o.AutoCreateGroups, "let a consumer create its group"),
		parsed("delay-levels", "1s 5s 10s 30s 1m 2m ... 10m 20m 30m 1h 2h", "the `delays` of levels 1 and up", func(s string) (err error) {
			o.DelayLevels, err = parseLevels(s)
			return err
		}),
		duration("lock-lifetime", &o.LockLifetime, "how long a queue's lock lasts unless renewed; official clients trust one for 30s"),
		duration("transaction-timeout", &o.TransactionTimeout, "how long a transaction may stay undecided before its producers are asked"),
		duration("transaction-check-interval", &o.TransactionCheckInterval, "how often they are asked again"),
		&cli.IntFlag{
			Name: "transaction-check-max", Value: o.TransactionCheckMax, Destination: &o.TransactionCheckMax,
			Usage: "how many times they are asked before the message is set aside",
		},
		&cli.StringFlag{Name: "log-level", Value: "info", Usage: "debug, info, warn or error"},
		&cli.BoolFlag{Name: "log-json", Usage: "log one JSON object on each line"},
	}
}

// split takes either separator: RocketMQ's lists use semicolons.
func split(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })
}

// ParsePeers reads the value of --peers.
func ParsePeers(list string) (map[string]string, error) {
	peers := map[string]string{}
	for _, item := range split(list) {
		name, addr, ok := strings.Cut(item, "=")
		if !ok {
			return nil, fmt.Errorf("%q is not name=host:port", item)
		}
		if _, twice := peers[name]; twice {
			return nil, fmt.Errorf("%q is listed twice", name)
		}
		peers[name] = addr
	}
	return peers, nil
}

func sizeInto(into *int64) func(string) error {
	return func(text string) error {
		size, err := humanize.ParseBytes(text)
		if err != nil || size > math.MaxInt64 {
			return fmt.Errorf("%q is not a size such as 256MiB", text)
		}
		*into = int64(size)
		return nil
	}
}

// parseLevels also takes days, as RocketMQ's messageDelayLevel does.
func parseLevels(list string) (levels []time.Duration, err error) {
	for _, item := range split(list) {
		level, err := time.ParseDuration(item)
		if days, dayErr := strconv.ParseUint(strings.TrimSuffix(item, "d"), 10, 16); dayErr == nil && strings.HasSuffix(item, "d") {
			level, err = time.Duration(days)*24*time.Hour, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%q is not a delay such as 30s, 5m, 2h or 1d", item)
		}
		levels = append(levels, level)
	}
	return levels, nil
}

// WithEnv lets every flag of a command, and of its subcommands, also be set as
// KEELMQ_<FLAG>. It returns the command.
func WithEnv(command *cli.Command) *cli.Command {
	for _, flag := range command.Flags {
		var vars *[]string
		switch f := flag.(type) {
		case *cli.StringFlag:
			vars = &f.EnvVars
		case *cli.StringSliceFlag:
			vars = &f.EnvVars
		case *cli.BoolFlag:
			vars = &f.EnvVars
		case *cli.IntFlag:
			vars = &f.EnvVars
		case *cli.Int64Flag:
			vars = &f.EnvVars
		case *cli.DurationFlag:
			vars = &f.EnvVars
		default:
			panic(fmt.Sprintf("flag %s is of type %T, which WithEnv does not know", flag.Names()[0], flag))
		}
		*vars = append([]string{envName(flag.Names()[0])}, *vars...)
	}
	for _, sub := range command.Subcommands {
		WithEnv(sub)
	}
	return command
}
