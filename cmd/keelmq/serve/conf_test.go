package serve

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/node"
)

const sampleConf = `# One of three.
brokerClusterName = Shop
brokerName=orders-a
listenPort=30911
brokerIP1=192.0.2.1
namesrvAddr=ns-1:9876;ns-2:9876
storePathRootDir=/srv/none/store
enableDLegerCommitLog=true
dLegerGroup=orders-a
dLegerPeers=n0-mq-1:40911;n1-mq-2:40911;n2-mq-3:40911
dLegerSelfId=n1
fileReservedTime=48
deleteWhen=04
flushDiskType=ASYNC_FLUSH
messageDelayLevel=1s 2m 1d
maxMessageSize=65536
autoCreateTopicEnable=false
transactionCheckInterval=60000
sendMessageThreadPoolNums=16
`

// check runs "serve --check" on a file.
func check(t *testing.T, conf string, flags ...string) (opts node.Options, output string, err error) {
	path := filepath.Join(t.TempDir(), "broker.conf")
	require.NoError(t, os.WriteFile(path, []byte(conf), 0o600))
	key := filepath.Join(t.TempDir(), clusterKeyFile)
	require.NoError(t, os.WriteFile(key, secure.NewClusterKey(), 0o600))
	return keelmq(append([]string{"serve", "-c", path, "--allow-anonymous", "--cluster-key-file", key}, flags...)...)
}

func TestBrokerConf(t *testing.T) {
	for name, conf := range map[string]string{
		"plain":   sampleConf,
		"windows": "\ufeff" + strings.ReplaceAll(strings.TrimPrefix(sampleConf, "# One of three.\n"), "\n", " \r\n\r\n"),
		"typed":   strings.NewReplacer("brokerName=", "  BrokerName : ", "false", "FALSE").Replace(sampleConf),
	} {
		o, output, err := check(t, conf, "--retention", "5h")
		require.NoError(t, err, name)
		assert.Equal(t, []string{"Shop", "orders-a", "n1", "0.0.0.0:30911", "192.0.2.1:30911", "127.0.0.1:30914", "/srv/none/store"},
			[]string{o.ClusterName, o.BrokerName, o.ID, o.BrokerAddr, o.Advertise, o.NamesrvAddr, o.DataDir}, name)
		assert.Equal(t, map[string]string{"n0": "mq-1:40911", "n1": "mq-2:40911", "n2": "mq-3:40911"}, o.Peers)
		assert.Equal(t, []string{"ns-1:9876", "ns-2:9876"}, o.Namesrv)
		assert.Equal(t, []time.Duration{time.Second, 2 * time.Minute, 24 * time.Hour}, o.DelayLevels)
		assert.Equal(t, 5*time.Hour, o.Retention, "a flag overrides the file")
		assert.Equal(t, time.Minute, o.TransactionCheckInterval)
		assert.EqualValues(t, 65536, o.MaxMessageSize)
		assert.False(t, o.AutoCreateTopics)
		assert.True(t, o.AutoCreateGroups)
		assert.Contains(t, output, `no use for these keys: ["dLegerGroup" "sendMessageThreadPoolNums"]`)
		assert.Contains(t, output, "ASYNC_FLUSH is served with fsync")
	}
}

func TestBrokerConfLeavesThePortsOfAnEarlierFile(t *testing.T) {
	later := filepath.Join(t.TempDir(), "later.conf")
	require.NoError(t, os.WriteFile(later, []byte(sampleConf+"brokerPermission=6"), 0o600))
	o, _, err := check(t, "KEELMQ_NAMESRV_ADDR=192.0.2.1:9876", "-c", later)
	require.NoError(t, err)
	assert.Equal(t, []string{"192.0.2.1:9876", "127.0.0.1:30915"}, []string{o.NamesrvAddr, o.HTTPAddr})
}

func TestDeleteWhenKeepsMessagesAsLongAsRocketMQ(t *testing.T) {
	for conf, hours := range map[string]time.Duration{
		"fileReservedTime=48":                     48,
		"fileReservedTime=48\ndeleteWhen=04":      71,
		"fileReservedTime=1\ndeleteWhen=22;02;04": 18,
		"deleteWhen=04;16;":                       83,
	} {
		o, _, err := check(t, conf)
		require.NoError(t, err, conf)
		assert.Equal(t, hours*time.Hour, o.Retention, conf)
	}
	_, _, err := check(t, "deleteWhen=4am")
	require.ErrorContains(t, err, "not a list of hours")
}

func TestBadBrokerConf(t *testing.T) {
	for extra, want := range map[string]string{
		"fileReservedTime=48 # hours":                   `line 20: fileReservedTime: "48 # hours" has a comment`,
		"fileReservedTime=two days":                     `line 20: fileReservedTime: "two days" is not a whole number`,
		`KEELMQ_DATA="/srv/mq"`:                         "line 20: KEELMQ_DATA: remove the quotes",
		"# caf\xe9\nstorePathRootDir=/caf\xe9":          "line 21: storePathRootDir: its value is not UTF-8",
		"brokerName=Zoë":                                `line 20: brokerName, as --broker-name: "Zoë" is not`,
		"messageDelayLevel=1s soon":                     `line 20: messageDelayLevel, as --delay-levels: "soon" is not`,
		"autoCreateTopicEnable=no":                      "is not true or false",
		"aclEnable=true":                                "asks for access control",
		"KEELMQ_TLS_MOD=enforcing":                      `line 20: "KEELMQ_TLS_MOD" is no setting`,
		"aclEnable=true\naclenable=false":               "one key with two values",
		"dLegerPeers=n0":                                "is not name-host:port",
		"dLegerSelfId=n7":                               "no entry for this node",
		"maxMessageSize=16777216":                       "from 1 to 16711680 bytes",
		"brokerPermission=4":                            "line 20: brokerPermission: 4 forbids sends or reads",
		"enableDLegerCommitLog=false\nbrokerId=-1":      "line 21: brokerId: -1 is for one replica of several",
		"enableDLegerCommitLog=false\nbrokerRole=SLAVE": "describes a slave",
	} {
		_, _, err := check(t, sampleConf+extra)
		assert.ErrorContains(t, err, want)
	}
	_, _, err := check(t, "<configuration/>")
	assert.ErrorContains(t, err, "none of the keys")
}

func TestRocketMQDataIsLeftAlone(t *testing.T) {
	store := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(store, "dledger-n1"), 0o700))
	_, _, err := check(t, sampleConf+"storePathRootDir="+store)
	require.ErrorContains(t, err, "holds RocketMQ's data")
	entries, err := os.ReadDir(store)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
	_, _, err = check(t, sampleConf+"storePathRootDir="+store, "--data", t.TempDir())
	assert.NoError(t, err)
}
