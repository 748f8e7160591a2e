package serve

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/store"
)

// The files that init writes. A node's folder has its own three, and a copy of the first three.
const (
	clusterKeyFile = "cluster.key"
	secretFile     = "admin.secret"
	authorityFile  = "ca.crt"
	authorityKey   = "ca.key"
	adminFile      = "admin.env"
	configFile     = "keelmq.conf"
	certFile       = "tls.crt"
	keyFile        = "tls.key"

	adminKey = "keelmq-admin"
)

// Init returns the init command.
func Init() *cli.Command {
	return &cli.Command{
		Name:      "init",
		Usage:     "Make the credentials and the configuration of a cluster on a network",
		ArgsUsage: "NAME=HOST...",
		Description: `Makes an admin account, the cluster key, certificates, and a folder for each node.
HOST is the address or the name under which clients and the other nodes reach it.

Example:
   keelmq init n0=10.0.0.1 n1=10.0.0.2 n2=10.0.0.3
   keelmq init --add n3=10.0.0.4`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "out", Value: "keelmq-config", Usage: "the `folder` to write, which must be new or empty"},
			&cli.BoolFlag{Name: "add", Usage: "make the folder of a further node, in an --out that init wrote"},
			&cli.StringFlag{Name: "tls-mode", Value: string(secure.Enforcing), Usage: "the `mode` of the client ports: enforcing, permissive or disabled"},
			&cli.StringFlag{Name: "advertise", Usage: "the broker `address` of a load balancer in front of all nodes"},
			&cli.StringSliceFlag{Name: "tls-host", Usage: "a further `host` for the certificates, under which clients reach the nodes"},
			&cli.IntFlag{Name: "port-offset", Usage: "`number` to add to every port, if the usual ones are taken"},
		},
		Action: func(c *cli.Context) error {
			s := &setup{dir: c.String("out"), adding: c.Bool("add"), files: map[string][]byte{}, earlier: map[string][]byte{}, peers: map[string]string{}, shared: map[string]string{}}
			if err := s.plan(c); err != nil {
				return err
			}
			if err := s.write(); err != nil {
				return err
			}
			if err := s.introduce(); err != nil {
				return err
			}
			s.printSteps(c.App.Writer)
			return nil
		},
	}
}

// setup is what one run of init makes.
type setup struct {
	dir    string
	adding bool
	nodes  []site
	peers  map[string]string
	// shared is the flags that are the same on all nodes.
	shared map[string]string
	// files is by path within dir.
	files map[string][]byte
	// earlier is the configuration files of the nodes that dir has already, by path.
	earlier map[string][]byte
}

// site is where a node listens.
type site struct{ name, host, namesrv, broker, vip, grpc, peer, http string }

// siteOf gives the nth node on one host its ports.
func siteOf(name, host string, nth, portOffset int) site {
	addr := func(port int) string { return net.JoinHostPort(host, strconv.Itoa(port+portOffset)) }
	return site{
		name: name, host: host, namesrv: addr(9876 + nth), http: addr(9880 + nth), grpc: addr(8081 + nth),
		vip: addr(10909 + 10*nth), broker: addr(10911 + 10*nth), peer: addr(10912 + 10*nth),
	}
}

// maxPerHost is where the name servers' ports would run into the HTTP ones.
const maxPerHost = 4

var hostPattern = regexp.MustCompile(`^\w[\w.-]{0,252}$`)

func checkHost(host string) error {
	if ip := net.ParseIP(host); ip.IsUnspecified() || ip == nil && !hostPattern.MatchString(host) {
		return fmt.Errorf("%q is not a host name or an IP address that clients can reach, without a port", host)
	}
	return nil
}

func (s *setup) plan(c *cli.Context) (err error) {
	if !c.Args().Present() {
		return errors.New("name each node and its host, as in: keelmq init n0=10.0.0.1 n1=10.0.0.2 n2=10.0.0.3")
	}
	var common map[string][]byte
	if s.adding {
		common, err = s.readCluster()
	} else {
		common, err = newCluster()
		s.files = maps.Clone(common)
	}
	if err != nil {
		return err
	}
	for _, flag := range []string{"tls-mode", "advertise"} {
		if c.IsSet(flag) || !s.adding {
			s.shared[flag] = c.String(flag)
		}
	}
	if err := secure.Mode(s.shared["tls-mode"]).Check(); err != nil {
		return fmt.Errorf("--tls-mode: %w", err)
	}
	hosts := c.StringSlice("tls-host")
	if addr := s.shared["advertise"]; addr != "" {
		if err := message.CheckAddr(addr); err != nil {
			return fmt.Errorf("--advertise: %q is not host:port", addr)
		}
		host, _, _ := net.SplitHostPort(addr)
		hosts = append(hosts, host)
	}
	for _, host := range hosts {
		err = errors.Join(err, checkHost(host))
	}
	for _, item := range split(strings.Join(c.Args().Slice(), " ")) {
		err = errors.Join(err, s.place(item, c.Int("port-offset")))
	}
	if err != nil {
		return err
	}
	for _, n := range s.nodes {
		if err := s.planNode(n, hosts, common); err != nil {
			return err
		}
	}
	if !s.adding {
		return s.planAdmin()
	}
	return nil
}

func newCluster() (map[string][]byte, error) {
	authority, err := secure.NewAuthority()
	return map[string][]byte{
		clusterKeyFile: secure.NewClusterKey(), secretFile: []byte(string(acl.NewSecret()) + "\n"),
		authorityFile: authority.Cert, authorityKey: authority.Key,
	}, err
}

// readCluster reads what an earlier run wrote.
func (s *setup) readCluster() (common map[string][]byte, err error) {
	common = map[string][]byte{}
	for _, name := range []string{clusterKeyFile, secretFile, authorityFile, authorityKey} {
		if common[name], err = os.ReadFile(filepath.Join(s.dir, name)); err != nil {
			return nil, fmt.Errorf("--add needs the folder that init wrote, as --out: %w", err)
		}
	}
	configs, _ := fs.Glob(os.DirFS(s.dir), "*/"+configFile) // the pattern is valid
	for _, path := range configs {
		conf, err := readBrokerConf(filepath.Join(s.dir, path))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		peers, err := ParsePeers(conf.flags["peers"])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		s.earlier[filepath.Join(s.dir, path)] = conf.source
		s.peers[conf.flags["id"]] = peers[conf.flags["id"]]
		for _, flag := range []string{"tls-mode", "advertise", "cluster-name", "broker-name"} {
			s.shared[flag] = conf.flags[flag]
		}
	}
	if len(configs) == 0 {
		return nil, fmt.Errorf("%s holds no node's folder, so the members are unknown", s.dir)
	}
	return common, nil
}

// place gives a node the first ports that are free on its host.
func (s *setup) place(item string, portOffset int) error {
	name, host, ok := strings.Cut(item, "=")
	if !ok {
		return fmt.Errorf("%q is not NAME=HOST", item)
	}
	host = strings.Trim(host, "[]")
	if err := errors.Join(node.CheckName("the node's name", name), checkHost(host)); err != nil {
		return err
	}
	if _, taken := s.peers[name]; taken || s.files[name] != nil || name == adminFile || strings.Trim(name, ".") == "" {
		return fmt.Errorf("the name %q is taken", name)
	}
	for nth := range maxPerHost {
		n := siteOf(name, host, nth, portOffset)
		if message.CheckAddr(n.grpc) != nil || portOffset > 65535-10912-10*nth {
			return fmt.Errorf("--port-offset: %d leads outside the ports 1 to 65535", portOffset)
		}
		if !slices.Contains(slices.Collect(maps.Values(s.peers)), n.peer) {
			s.nodes, s.peers[name] = append(s.nodes, n), n.peer
			return nil
		}
	}
	return fmt.Errorf("%s would have more than %d nodes", host, maxPerHost)
}

func (s *setup) planNode(n site, hosts []string, common map[string][]byte) error {
	hosts = append([]string{n.host}, hosts...)
	pair, err := secure.Pair{Cert: common[authorityFile], Key: common[authorityKey]}.Issue(n.name, hosts...)
	if err != nil {
		return fmt.Errorf("making the certificate of %s: %w", n.name, err)
	}
	var peers []string
	for _, name := range slices.Sorted(maps.Keys(s.peers)) {
		peers = append(peers, name+"="+s.peers[name])
	}
	conf := []byte("# Each line is a flag of \"keelmq serve\". Flags and variables override it. Paths start at this folder.\n")
	for _, setting := range [][2]string{
		{"id", n.name}, {"data", "data"}, {"peers", strings.Join(peers, ",")},
		{"cluster-name", s.shared["cluster-name"]}, {"broker-name", s.shared["broker-name"]},
		{"broker-addr", n.broker}, {"advertise", s.shared["advertise"]},
		{"grpc-addr", n.grpc}, {"namesrv-addr", n.namesrv}, {"http-addr", n.http},
		{"console-hosts", strings.Join(slices.DeleteFunc(hosts, func(host string) bool { return net.ParseIP(host) != nil }), ",")},
		{"admin-key", adminKey}, {"admin-secret-file", secretFile}, {"cluster-key-file", clusterKeyFile},
		{"tls-mode", s.shared["tls-mode"]}, {"tls-cert-file", certFile}, {"tls-key-file", keyFile}, {"tls-ca-file", authorityFile},
	} {
		if setting[1] != "" {
			conf = fmt.Appendf(conf, "%s=%s\n", envName(setting[0]), setting[1])
		}
	}
	for name, content := range map[string][]byte{
		configFile: conf, certFile: pair.Cert, keyFile: pair.Key,
		clusterKeyFile: common[clusterKeyFile], secretFile: common[secretFile], authorityFile: common[authorityFile],
	} {
		s.files[filepath.Join(n.name, name)] = content
	}
	return nil
}

func (s *setup) planAdmin() error {
	dir, err := filepath.Abs(s.dir)
	if err != nil {
		return err
	}
	var names []string
	for _, n := range s.nodes {
		names = append(names, n.namesrv)
	}
	o := node.Options{Admin: acl.Credentials{AccessKey: adminKey}}
	o.TLSMode, o.TLSCAFile = secure.Mode(s.shared["tls-mode"]), filepath.Join(dir, authorityFile)
	s.files[adminFile] = []byte(strings.Join(clientExports(names, &o, filepath.Join(dir, secretFile)), "\n") + "\n")
	return nil
}

// write leaves nothing behind if it fails, and replaces no file.
func (s *setup) write() (err error) {
	if entries, _ := os.ReadDir(s.dir); len(entries) > 0 && !s.adding { // making it reports other faults
		return fmt.Errorf("%s is not empty, and init replaces nothing: name another folder with --out, or add a node with --add", s.dir)
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	var made []string
	defer func() {
		for i := len(made) - 1; i >= 0 && err != nil; i-- {
			_ = os.Remove(made[i]) // the first fault is the one to report
		}
	}()
	for _, n := range s.nodes {
		if err := os.Mkdir(filepath.Join(s.dir, n.name), 0o700); err != nil {
			return err
		}
		made = append(made, filepath.Join(s.dir, n.name))
	}
	for name, content := range s.files {
		file, err := os.OpenFile(filepath.Join(s.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		made = append(made, file.Name())
		_, err = file.Write(content)
		if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

var peersLine = regexp.MustCompile(`(?mi)^[ \t]*` + envName("peers") + `\b[^\r\n]*[^\s\\]`)

// introduce adds the new nodes to the earlier ones' peers, and changes nothing else
// in their files. A node that lists only itself founds a group when its folder is empty.
func (s *setup) introduce() error {
	var added strings.Builder
	for _, n := range s.nodes {
		added.WriteString("," + n.name + "=" + n.peer)
	}
	for path, source := range s.earlier {
		updated := peersLine.ReplaceAllStringFunc(string(source), func(line string) string { return strings.TrimSuffix(line, ",") + added.String() })
		if err := store.WriteFile(store.OS{}, path, []byte(updated)); err != nil {
			return fmt.Errorf("adding the new nodes to %s: %w", path, err)
		}
	}
	return nil
}

func (s *setup) printSteps(out io.Writer) {
	fmt.Fprintf(out, "Wrote %s, which only you can read. Keep it: it holds the cluster's keys.\n\n", s.dir)
	fmt.Fprintln(out, "1. Copy each node's folder to its host, and start the node there:")
	fmt.Fprintln(out)
	for _, n := range s.nodes {
		fmt.Fprintf(out, "     keelmq serve -c %s   # on %s\n", shellWord(filepath.Join(s.dir, n.name, configFile)), n.host)
	}
	fmt.Fprintf(out, "\n2. Give the CLI the admin account and the certificates' authority:\n\n     . %s\n", shellWord(filepath.Join(s.dir, adminFile)))
	if s.adding {
		for _, n := range s.nodes {
			fmt.Fprintf(out, "     keelmq member add %s=%s\n", n.name, n.peer)
		}
		fmt.Fprintln(out, "\n3. These files now list the new nodes too. Copy each to its host; no restart is needed:")
		fmt.Fprintln(out)
		for _, path := range slices.Sorted(maps.Keys(s.earlier)) {
			fmt.Fprintf(out, "     %s\n", shellWord(path))
		}
		return
	}
	mode := secure.Mode(s.shared["tls-mode"])
	fmt.Fprintf(out, "     keelmq status\n\n3. Give each application an account of its own: see \"keelmq user --help\".\n")
	if mode == secure.Enforcing {
		fmt.Fprintf(out, "   It must use TLS, and can verify the nodes with %s.\n", filepath.Join(s.dir, authorityFile))
	}
	fmt.Fprintf(out, "\nThe console is at %s. Log in as %s, with the text of %s.\n", consoleURL(s.nodes[0], mode), adminKey, filepath.Join(s.dir, secretFile))
}
