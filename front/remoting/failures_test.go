package remotingfront_test

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/keelmqtest"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

// library is a client as its frames name it.
type library struct {
	language remoting.Language
	version  int32
}

var (
	java4      = library{remoting.LanguageJava, 293}
	java5      = library{remoting.LanguageJava, 479}
	officialGo = library{remoting.LanguageGo, 317}
	cpp1       = library{remoting.LanguageCPP, 63}
	cpp2       = library{remoting.LanguageCPP, 333}
	ownSDK     = library{remoting.LanguageGo, remoting.Version}
)

// post sends a request as a library, and returns where its reply will come.
func (k *rawConn) post(as library, code remoting.Code, body []byte, header ...any) <-chan *remoting.Command {
	request := remoting.NewCommand(code).WithBody(body)
	request.Language, request.Version = as.language, as.version
	for pair := range slices.Chunk(header, 2) {
		request.Fields = append(request.Fields, remoting.Text(fmt.Sprint(pair[0]), fmt.Sprint(pair[1])))
	}
	replies := make(chan *remoting.Command, 1)
	_, err := k.conn.Go(request, func(reply *remoting.Command, _ error) { replies <- reply })
	require.NoError(k.t, err)
	return replies
}

func (k *rawConn) await(replies <-chan *remoting.Command) *remoting.Command {
	k.t.Helper()
	k.until("a reply comes", func() bool { return len(replies) > 0 })
	reply := <-replies
	require.NotNil(k.t, reply, "the connection was closed")
	return reply
}

// postBack asks for a dead letter, which needs no timer.
func (k *rawConn) postBack(as library, position int64) <-chan *remoting.Command {
	return k.post(as, remoting.SendMessageBack, nil, "offset", position, "group", shopGroup, "delayLevel", -1)
}

func (k *rawConn) postQuery(as library, group string) <-chan *remoting.Command {
	return k.post(as, remoting.QueryConsumerOffset, nil, "consumerGroup", group, "topic", ordersTopic, "queueId", 0)
}

// withMetrics gives each node an HTTP port that the test knows.
func withMetrics(t *testing.T) keelmqtest.Option {
	return func(o *node.Options) {
		port, err := procs.Reserve(1)
		require.NoError(t, err)
		t.Cleanup(port.Release)
		o.HTTPAddr = port.Addr(0)
	}
}

// scrape returns the values of a node's series that have a name and contain each of labels.
func (c *testCluster) scrape(name, metric string, labels ...string) (values []string) {
	request, err := http.NewRequestWithContext(c.ctx(), http.MethodGet, "http://"+c.nodes[name].HTTPAddr+"/metrics", nil)
	require.NoError(c.t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(c.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, metric+"{") && !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			values = append(values, strings.TrimSpace(line[strings.LastIndex(line, " "):]))
		}
	}
	return values
}

func (c *testCluster) swallowed(name, request, cause string) []string {
	return c.scrape(name, "keelmq_swallowed_refusals_total", `request="`+request+`"`, `cause="`+cause+`"`)
}

const deadLetterTopic = message.DeadLetterPrefix + shopGroup

func TestWithoutAMajorityEachClientGetsWhatItReadsRightly(t *testing.T) {
	c := startCluster(t, 3, withMetrics(t))
	survivor := c.follower()
	k := c.dial(survivor)
	k.send("read")
	position := k.send("failed").position
	k.must(remoting.UpdateConsumerOffset, nil, "consumerGroup", shopGroup, "topic", ordersTopic, "queueId", 0, "commitOffset", 1)
	k.putTopic("later", 1)
	names, err := remoting.Dial(c.ctx(), c.nodes[survivor].NamesrvAddr, nil)
	require.NoError(t, err)
	defer names.Close()
	c.until("the survivor has applied the commit", func() bool {
		reply, err := names.Call(c.ctx(), remoting.NewCommand(remoting.GetRoute, remoting.Text("topic", "later")))
		return err == nil && reply.Code == remoting.Success
	})
	leader := c.leader()
	others := slices.DeleteFunc(slices.Collect(maps.Keys(c.nodes)), func(name string) bool { return name == survivor || name == leader })
	others = append(others, leader) // last, so that the survivor is never elected
	for _, name := range others {
		require.NoError(t, c.Kill(name))
	}

	silent := map[string]<-chan *remoting.Command{
		"Go's send-back":   k.postBack(officialGo, position),
		"Java 4's offset":  k.postQuery(java4, shopGroup),
		"Go's member list": k.post(officialGo, remoting.GetConsumerList, nil, "consumerGroup", shopGroup),
	}
	stored, none := k.postQuery(cpp1, shopGroup), k.postQuery(cpp2, "stranger")
	oldCPP := c.dial(survivor)
	told := []<-chan *remoting.Command{oldCPP.postBack(cpp1, position), k.post(cpp2, remoting.GetMaxOffset, nil, "topic", ordersTopic, "queueId", 0)}
	for _, as := range []library{java4, java5, cpp2, ownSDK} {
		told = append(told, k.postBack(as, position))
	}
	told = append(told, k.postQuery(ownSDK, shopGroup), k.post(ownSDK, remoting.GetConsumerList, nil, "consumerGroup", shopGroup),
		k.post(ownSDK, remoting.GetMaxOffset, nil, "topic", ordersTopic, "queueId", 0), k.post(ownSDK, remoting.LockQueues, []byte("{}")),
		k.post(ownSDK, remoting.SearchOffsetByTime, nil, "topic", ordersTopic, "queueId", 0, "timestamp", 0))
	for _, replies := range told {
		require.Contains(t, []remoting.Code{remoting.ServiceNotAvailable, remoting.SystemError}, k.await(replies).Code)
	}
	for want, replies := range map[string]<-chan *remoting.Command{"1": stored, "-2": none} {
		reply := k.await(replies)
		require.NoError(t, reply.Err())
		require.Equal(t, want, reply.Fields.Get("offset"))
	}
	for what, replies := range silent {
		require.Empty(t, replies, what)
	}
	require.Equal(t, []string{"6"}, c.swallowed(survivor, "send_back", "no_leader"))

	oldCPP.conn.Close()
	require.NoError(t, c.Restart(c.ctx(), others...))
	c.dial(c.leader()).holds(deadLetterTopic, "failed") // which only the old C++ client's request can have stored
}

func TestOnAFullDiskNoSendBackIsTakenForStored(t *testing.T) {
	c := startCluster(t, 1)
	name := c.leader()
	k, disk := c.dial(name), c.nodes[name].FS.(*faultfs.FS)
	position := k.send(strings.Repeat("x", 4<<10)).position
	disk.Set(faultfs.Faults{Free: new(int64)})
	c.until("sends are refused", func() bool {
		return k.call(remoting.SendMessageV2, []byte("x"), sendFields(ordersTopic)...).Code == remoting.ServiceNotAvailable
	})
	silent := k.postBack(officialGo, position)
	for _, as := range []library{java4, java5, cpp1, cpp2, ownSDK} {
		reply := k.await(k.postBack(as, position))
		require.Equal(t, remoting.ServiceNotAvailable, reply.Code)
		require.Contains(t, reply.Remark, "full")
	}
	require.Empty(t, silent)
	require.Regexp(t, `request=send_back .*group=shop .*full`, c.logged())
	disk.Set(faultfs.Faults{})
	k.holds(deadLetterTopic, strings.Repeat("x", 4<<10))
}

func withAdmin(o *node.Options) {
	o.Admin.AccessKey, o.Admin.SecretKey, o.AllowAnonymous = "root", "a secret of some length", true
}

func TestABadSignatureIsNotTakenForAnAnswer(t *testing.T) {
	c := startCluster(t, 1, withAdmin)
	k := c.dial(c.leader())
	position := k.send("failed").position
	k.must(remoting.UpdateConsumerOffset, nil, "consumerGroup", shopGroup, "topic", ordersTopic, "queueId", 0, "commitOffset", 1)
	header := []any{
		"AccessKey", "root", "Signature", "wrong", "consumerGroup", shopGroup, "topic", ordersTopic, "queueId", 0,
		"offset", position, "group", shopGroup, "delayLevel", -1,
	}
	silent := []<-chan *remoting.Command{k.post(java4, remoting.QueryConsumerOffset, nil, header...), k.post(officialGo, remoting.SendMessageBack, nil, header...)}
	for _, as := range []library{java5, officialGo, ownSDK} {
		require.Equal(t, remoting.NoPermission, k.await(k.post(as, remoting.QueryConsumerOffset, nil, header...)).Code)
	}
	require.Equal(t, remoting.NoPermission, k.await(k.post(cpp1, remoting.SendMessageBack, nil, header...)).Code)
	require.Equal(t, "-2", k.await(k.post(cpp1, remoting.QueryConsumerOffset, nil, header...)).Fields.Get("offset"), "it learns nothing")
	for _, replies := range silent {
		require.Empty(t, replies)
	}
	require.Regexp(t, `request=query_offset .*group=shop topic=orders .*secret key is wrong`, c.logged())
	k.sendBack(k.send("signed").position, -1)
	k.holds(deadLetterTopic, "signed")
}

func TestSwallowedRefusalsReachTheOperator(t *testing.T) {
	c := startCluster(t, 1, withMetrics(t), func(o *node.Options) { o.AutoCreateGroups = false })
	name := c.leader()
	beat := func(k *rawConn, id, group string) {
		body := remoting.Marshal(remoting.HeartbeatData{ClientID: id, Consumers: []remoting.ConsumerData{{Group: group}}})
		require.Equal(t, remoting.GroupNotExist, k.call(remoting.Heartbeat, body).Code)
	}
	noisy, quiet := c.dial(name), c.dial(name)
	for i := range 300 {
		beat(noisy, "noisy", fmt.Sprint("group", i))
	}
	for range 20 {
		beat(c.dial(name), "reconnects", "typo")
	}
	beat(quiet, "quiet", "typo")
	require.NoError(t, quiet.conn.Notify(remoting.NewCommand(remoting.SendMessage, remoting.Text("topic", "forged\nline"))))
	c.until("the one-way send is reported", func() bool { return strings.Contains(c.logged(), "request=send ") })

	log := c.logged()
	require.Equal(t, 10, strings.Count(log, "client=noisy"))
	require.Equal(t, 1, strings.Count(log, "client=reconnects"))
	require.Regexp(t, `request=heartbeat client=quiet address=\S+ group=typo .*does not exist`, log)
	require.Regexp(t, `request=send client=quiet .*forged\\+nline`, log)
	require.Equal(t, []string{"321"}, c.swallowed(name, "heartbeat", "refused"))
}

// cppFrame writes a request as the C++ client does: with bare numbers, a line end after
// the header, and a signature over the values in the order of their keys.
func cppFrame(code remoting.Code, fields map[string]any, body string) []byte {
	fields["AccessKey"], fields["OnsChannel"] = "root", "ALIYUN"
	mac := hmac.New(sha1.New, []byte("a secret of some length"))
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		fmt.Fprint(mac, fields[key])
	}
	mac.Write([]byte(body))
	fields["Signature"] = base64.StdEncoding.EncodeToString(mac.Sum(nil))
	header := fmt.Sprintf(`{"code":%d,"extFields":%s,"flag":0,"language":"CPP","opaque":0,"remark":"","version":63}`+"\n", code, remoting.Marshal(fields))
	frame := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(body)))
	return append(binary.BigEndian.AppendUint32(frame, uint32(len(header))), header+body...)
}

func TestTheSpellingsOfTheCPPClient(t *testing.T) {
	c := startCluster(t, 1, withAdmin)
	k := c.dial(c.leader())
	socket, err := new(net.Dialer).DialContext(c.ctx(), "tcp", c.nodes[c.leader()].BrokerAddr)
	require.NoError(t, err)
	defer socket.Close()
	require.NoError(t, socket.SetDeadline(time.Now().Add(patience)))
	frames := remoting.NewReader(socket)
	next := func(wanted func(*remoting.Command) bool) *remoting.Command {
		for {
			frame, err := frames.Read()
			require.NoError(t, err)
			require.False(t, frame.Binary)
			if wanted(frame) {
				return frame
			}
		}
	}
	call := func(code remoting.Code, fields map[string]any, body string) *remoting.Command {
		_, err := socket.Write(cppFrame(code, fields, body))
		require.NoError(t, err)
		reply := next((*remoting.Command).IsResponse)
		require.NoError(t, reply.Err())
		return reply
	}

	var batch []byte
	for _, text := range []string{"one", "two"} {
		batch = (&message.BatchItem{Body: []byte(text)}).Append(batch)
	}
	call(remoting.SendMessage, map[string]any{
		"producerGroup": "p", "topic": ordersTopic, "queueId": 0, "sysFlag": 0, "bornTimestamp": "1", "flag": 0, "properties": "", "unitMode": "0", "batch": "1",
	}, string(batch))
	call(remoting.Heartbeat, map[string]any{}, `{"clientID":"1-10.0.0.1@DEFAULT","consumerDataSet":[{"consumeFromWhere":0,"consumeType":1,"groupName":"shop",`+
		`"messageModel":0,"subscriptionDataSet":[{"subString":"*","subVersion":"1700000000000","topic":"orders"}]}]}`+"\n")
	page := call(remoting.PullMessage, map[string]any{
		"consumerGroup": shopGroup, "topic": ordersTopic, "queueId": 0, "queueOffset": "0", "maxMsgNums": 32, "sysFlag": 0, "subVersion": "1700000000000",
	}, "")
	require.Equal(t, []string{"one", "two"}, bodiesOf(k.decode(bytes.Clone(page.Body))))

	k.must(remoting.ResetOffsetByTime, nil, "group", shopGroup, "topic", ordersTopic, "queueId", 0, "offset", 1)
	notice := next(func(frame *remoting.Command) bool { return frame.Code == remoting.ResetClientOffsets })
	require.JSONEq(t, `{"offsetTable":[{"brokerName":"broker-a","topic":"orders","queueId":0,"offset":1}]}`, string(notice.Body))
}
