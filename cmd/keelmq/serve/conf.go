package serve

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// brokerConf turns a file of --config into flags. Most of it is for the keys of a RocketMQ broker.conf.
type brokerConf struct {
	// unread is the settings that nothing has asked for yet, by key in lower case.
	unread map[string]setting
	flags  map[string]string
	// fallbacks is values for flags that nothing else sets, not even an earlier file.
	fallbacks map[string]string
	// keys is the key that each flag comes from.
	keys map[string]string
	// notes is what the operator should know of the translation.
	notes  []string
	faults []error
	// demand is the key, if any, that asks for access control.
	demand string
	// derivedAdvertise says that the advertised address only follows from the listener's.
	derivedAdvertise bool
	source           []byte
}

type setting struct{ key, value string }

func readBrokerConf(path string) (*brokerConf, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data); err != nil {
		return nil, err
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("it is not UTF-8 text")
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	file, err := loader.LoadBytes(data)
	if err != nil {
		return nil, err
	}
	b := &brokerConf{unread: map[string]setting{}, flags: map[string]string{}, keys: map[string]string{}, source: data}
	for _, key := range file.Keys() {
		s := setting{key, strings.TrimSpace(file.GetString(key, ""))}
		// RocketMQ would heed only one of the two spellings.
		if other, twice := b.unread[strings.ToLower(key)]; twice && other.value != s.value {
			b.fault("%s%q and %q are one key with two values", b.lineOf(key), other.key, key)
		}
		b.unread[strings.ToLower(key)] = s
	}
	if slices.ContainsFunc(file.Keys(), func(key string) bool { return !strings.HasPrefix(strings.ToUpper(key), envPrefix) }) {
		b.translateSettings()
		b.translateAddresses()
		b.checkGuarantees()
	}
	b.translateOwn(filepath.Dir(path))
	var unused []string
	for _, lower := range slices.Sorted(maps.Keys(b.unread)) {
		unused = append(unused, b.unread[lower].key)
	}
	if unused != nil {
		b.note("keelmq has no use for these keys: %q", unused)
	}
	if len(b.flags) == 0 && b.faults == nil && b.demand == "" {
		b.fault("it has none of the keys of a broker.conf, such as brokerName, nor of keelmq, such as KEELMQ_ID")
	}
	return b, errors.Join(b.faults...)
}

func (b *brokerConf) note(format string, args ...any) {
	b.notes = append(b.notes, fmt.Sprintf(format, args...))
}

func (b *brokerConf) fault(format string, args ...any) {
	b.faults = append(b.faults, fmt.Errorf(format, args...))
}

// lineOf returns "line N: " for the last line that sets key, or "" if none plainly does.
func (b *brokerConf) lineOf(key string) string {
	found := regexp.MustCompile(`(?im)^[ \t]*`+regexp.QuoteMeta(key)+`[\s=:]`).FindAllIndex(b.source, -1)
	if found == nil {
		return ""
	}
	return fmt.Sprintf("line %d: ", 1+bytes.Count(b.source[:found[len(found)-1][0]], []byte("\n")))
}

// text refuses what would otherwise end up in a name or a path, as it does in RocketMQ.
func (b *brokerConf) text(key string) string {
	value := b.unread[strings.ToLower(key)].value
	delete(b.unread, strings.ToLower(key))
	switch {
	case inlineComment.MatchString(value):
		b.fault("%s%s: %q has a comment in it: put that on a line of its own", b.lineOf(key), key, value)
	case strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'"):
		b.fault("%s%s: remove the quotes, which would be part of the value", b.lineOf(key), key)
	case strings.ContainsRune(value, utf8.RuneError):
		b.fault("%s%s: its value is not UTF-8 text", b.lineOf(key), key)
	default:
		return value
	}
	return ""
}

var inlineComment = regexp.MustCompile(`(^|\s)#`)

// number returns a whole number with a unit after it, or "" if the key is absent.
func (b *brokerConf) number(key, unit string) string {
	value := b.text(key)
	if value == "" {
		return ""
	}
	n, err := strconv.ParseUint(value, 10, 31)
	if err != nil {
		b.fault("%s%s: %q is not a whole number", b.lineOf(key), key, value)
	}
	return fmt.Sprint(n, unit)
}

// truth returns "true", "false", or "" if the key is absent.
func (b *brokerConf) truth(key string) string {
	value := strings.ToLower(b.text(key))
	if value != "" && value != "true" && value != "false" {
		b.fault("%s%s: %q is not true or false", b.lineOf(key), key, value)
	}
	return value
}

func (b *brokerConf) set(flag, key, value string) {
	if value != "" {
		b.flags[flag], b.keys[flag] = value, key
	}
}

func (b *brokerConf) translateSettings() {
	number := func(unit string) func(string) string { return func(key string) string { return b.number(key, unit) } }
	for _, s := range []struct {
		flag, key string
		read      func(key string) string
	}{
		{"cluster-name", "brokerClusterName", b.text},
		{"broker-name", "brokerName", b.text},
		{"data", "storePathRootDir", b.text},
		{"retention", "fileReservedTime", number("h")},
		{"delay-levels", "messageDelayLevel", b.text},
		{"max-message-size", "maxMessageSize", number("")},
		{"auto-create-topics", "autoCreateTopicEnable", b.truth},
		{"auto-create-groups", "autoCreateSubscriptionGroup", b.truth},
		{"transaction-timeout", "transactionTimeOut", number("ms")},
		{"transaction-check-interval", "transactionCheckInterval", number("ms")},
		{"transaction-check-max", "transactionCheckMax", number("")},
	} {
		b.set(s.flag, s.key, s.read(s.key))
	}
	b.translateDeleteWhen()
}

// translateDeleteWhen lengthens the retention by the most that RocketMQ would wait for one of the
// hours in which it deletes. Retention reads no wall clock, so it cannot wait for the hour itself.
func (b *brokerConf) translateDeleteWhen() {
	const key = "deleteWhen"
	list := b.text(key)
	if list == "" {
		return
	}
	var hours []int
	for text := range strings.SplitSeq(strings.TrimRight(list, ";"), ";") {
		hour, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || hour < 0 || hour > 23 {
			b.fault("%s%s: %q is not a list of hours, such as 04;16", b.lineOf(key), key, list)
			return
		}
		hours = append(hours, hour)
	}
	slices.Sort(hours)
	wait := hours[0] + 23 - hours[len(hours)-1]
	for i := range hours[1:] {
		wait = max(wait, hours[i+1]-hours[i]-1)
	}
	kept, _ := strconv.Atoi(strings.TrimSuffix(cmp.Or(b.flags["retention"], "72h"), "h")) // number wrote it
	b.set("retention", cmp.Or(b.keys["retention"], key), fmt.Sprint(kept+wait, "h"))
	b.note("%s=%q adds %d hours to fileReservedTime, so that no message goes sooner than in RocketMQ", key, list, wait)
}

func (b *brokerConf) translateAddresses() {
	self, list, ownHost := b.text("dLegerSelfId"), b.text("dLegerPeers"), ""
	if b.truth("enableDLegerCommitLog") != "false" && list != "" {
		var peers []string
		for _, peer := range split(list) {
			name, addr, _ := strings.Cut(peer, "-")
			host, _, err := net.SplitHostPort(addr)
			if err != nil {
				b.fault("%sdLegerPeers: %q is not name-host:port", b.lineOf("dLegerPeers"), peer)
			}
			if peers = append(peers, name+"="+addr); name == self {
				ownHost = host
			}
		}
		b.set("id", "dLegerSelfId", self)
		b.set("peers", "dLegerPeers", strings.Join(peers, ","))
	} else if id := b.text("brokerId"); id == "-1" {
		b.fault("%sbrokerId: -1 is for one replica of several, and the file names no others: give each member dLegerPeers and dLegerSelfId", b.lineOf("brokerId"))
	} else if strings.EqualFold(b.text("brokerRole"), "SLAVE") || id != "" && id != "0" {
		b.fault("it describes a slave, which would become a second master: give each member dLegerPeers and dLegerSelfId")
	} else {
		b.note("it describes no DLedger group, so without --peers this node runs alone")
	}

	ip, listenPort, bind := b.text("brokerIP1"), b.number("listenPort", ""), b.text("bindAddress")
	host, port := cmp.Or(ip, ownHost, "127.0.0.1"), cmp.Or(listenPort, "10911")
	if ip != "" && !net.ParseIP(ip).IsLoopback() && ip != "localhost" {
		bind = cmp.Or(bind, "0.0.0.0") // as in RocketMQ: behind NAT it is not this machine's address
	}
	if cmp.Or(ip, ownHost, listenPort, bind) != "" {
		b.set("broker-addr", "brokerIP1", net.JoinHostPort(cmp.Or(bind, host), port))
	}
	if bind != "" {
		b.set("advertise", "brokerIP1", net.JoinHostPort(host, port))
		b.derivedAdvertise = b.unread[strings.ToLower(envName("advertise"))].value == ""
	}
	// Those name servers, or other members, may be on this machine's usual ports.
	if b.set("namesrv", "namesrvAddr", b.text("namesrvAddr")); b.flags["namesrv"] != "" {
		base, _ := strconv.Atoi(port)
		b.fallbacks = map[string]string{"namesrv-addr": fmt.Sprint("127.0.0.1:", base+3), "http-addr": fmt.Sprint("127.0.0.1:", base+4)}
	}
}

// checkGuarantees notes where the file asks for less than keelmq does, or may ask for more.
func (b *brokerConf) checkGuarantees() {
	if !strings.EqualFold(b.text("flushDiskType"), "SYNC_FLUSH") {
		b.note("ASYNC_FLUSH is served with fsync: a send is acknowledged once a majority has it on disk")
	}
	// 7 adds only the bit that lets topics inherit.
	if permission := b.number("brokerPermission", ""); permission != "" && permission != "6" && permission != "7" {
		b.fault("%sbrokerPermission: %s forbids sends or reads on the whole broker, which keelmq would allow: remove it, and set each topic's permission",
			b.lineOf("brokerPermission"), permission)
	}
	for _, key := range []string{"aclEnable", "authenticationEnabled", "authorizationEnabled"} {
		if b.truth(key) == "true" {
			b.demand = b.lineOf(key) + key
		}
	}
	if b.demand != "" {
		b.note(`RocketMQ's accounts are not read from its files: bring them in with "keelmq user import"`)
	}
}

// checkNotRocketMQ refuses a folder that holds a RocketMQ broker's store.
func checkNotRocketMQ(dir string) error {
	entries, _ := os.ReadDir(dir) // the node reports a folder that it cannot use
	for _, entry := range entries {
		if name := entry.Name(); slices.Contains([]string{"commitlog", "consumequeue", "config", "abort"}, name) || strings.HasPrefix(name, "dledger-") {
			return fmt.Errorf("%s holds RocketMQ's data (%s), which keelmq neither reads nor changes: name another folder with --data, such as %s",
				dir, name, filepath.Clean(dir)+"-keelmq")
		}
	}
	return nil
}
