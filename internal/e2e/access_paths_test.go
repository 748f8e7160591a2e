package e2e

import (
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/message"
	. "github.com/keelmq/keelmq/remoting" //nolint:staticcheck // the tests are written in its terms
)

func (s signed) members(group string) (ids []string) {
	s.t.Helper()
	if reply := s.ask(NewCommand(GetConsumerList, Text("consumerGroup", group))); reply.Code == Success {
		ids = body[ConsumerList](s.t, reply).ClientIDs
	}
	return ids
}

// change edits an account as it is stored.
func (s signed) change(name string, edit func(*acl.Account)) {
	s.t.Helper()
	for _, a := range body[[]acl.Account](s.t, s.must(NewCommand(ListAccounts))) {
		if a.AccessKey == name {
			edit(&a)
			s.must(putAccounts(a))
		}
	}
}

// listenAs also returns the broker's requests, each of which it answers.
func listenAs(t *testing.T, addr, name string) (signed, <-chan *Command) {
	requests := make(chan *Command, 1000)
	conn, err := Dial(t.Context(), addr, func(c *Conn, request *Command) {
		if request.Code != NotifyConsumersChanged {
			requests <- request
			c.Reply(request, OK())
		}
	})
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return signed{&peer{Conn: conn, t: t}, NewSigner(keysOf(name))}, requests
}

func producerBeat(clientID string) *Command {
	return NewCommand(Heartbeat).WithBody(Marshal(HeartbeatData{ClientID: clientID, Producers: []ProducerData{{Group: "p"}}}))
}

func TestRevocationReachesOpenConnections(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, 3)
	leader, followers := roles(t, g)
	root := dialAs(t, leader.BrokerAddr, "root")
	root.must(createTopic("t", 1))
	var offset int64
	for name, revoke := range map[string]func(name string){
		"deleted": func(name string) { root.must(NewCommand(DeleteAccount, Text("name", name))) },
		"rotated": func(name string) { root.change(name, func(a *acl.Account) { a.SecretKey = "another one" }) },
		"topic":   func(name string) { root.change(name, func(a *acl.Account) { a.Topics["t"] = acl.Pub }) },
		"group":   func(name string) { root.change(name, func(a *acl.Account) { a.Groups = nil }) },
	} {
		root.must(putAccounts(worker(name)))
		c := dialAs(t, followers[0].BrokerAddr, name) // a new account works on a follower at once
		waiting := c.later(c.Sign(held(pull("t", offset))))
		c.must(heartbeat(name, "g", "t"))
		require.Equal(t, []string{name}, root.members("g"))

		revoke(name)
		require.Empty(t, root.members("g"), name)
		root.must(send("t", "too late"))
		offset++
		reply := <-waiting
		require.Equal(t, NoPermission, reply.Code, name)
		require.Empty(t, reply.Body)
		c.refused(pull("t", 0))
		c.refused(heartbeat(name, "g", "t"))
	}

	// The follower replays all of those heartbeats to a new leader, and one that still holds.
	root.must(putAccounts(worker("kept")))
	kept := dialAs(t, followers[0].BrokerAddr, "kept")
	kept.must(heartbeat("kept", "g", "t"))
	eventually(t, "the leadership has moved", func() bool {
		root.ask(NewCommand(TransferLeader, Text("to", followers[1].Name)))
		return procstest.Leader(t, g) == followers[1]
	})
	kept.must(commit("g", "t", 1))
	require.Equal(t, []string{"kept"}, kept.members("g"))
	kept.Close()
	eventually(t, "the new leader has tied the member to its connection", func() bool { return root.members("g") == nil })
}

func TestRightsHoldOnSidePaths(t *testing.T) {
	t.Parallel()
	_, followers := roles(t, startGuarded(t, 3, "--transaction-timeout", "20ms", "--transaction-check-interval", "20ms", "--transaction-check-max", "100000"))
	addr := followers[0].BrokerAddr
	root := dialAs(t, addr, "root")
	root.must(putAccounts(worker("alice"), worker("bob"), account("eve", acl.User, acl.Rights{"*": acl.PubSub, "t": acl.Deny}, acl.Rights{"own": acl.Sub})))
	position := positionOf(t, root.must(send("t", "private")))

	t.Run("copies of a message", func(t *testing.T) {
		eve := dialAs(t, addr, "eve")
		eve.refused(sendBack("own", position))
		eve.refused(NewCommand(ViewMessageByID, Text("topic", "open"), Number("offset", position)))
		for _, topic := range []string{"%RETRY%g", "%DLQ%g", message.TraceTopic, "DefaultCluster_REPLY_TOPIC", message.UndecidedTopic} {
			eve.refused(with(pull(topic, 0), Text("consumerGroup", "own")))
			eve.refused(NewCommand(QueryMessage, Text("topic", topic)))
		}
		eve.refused(send("%RETRY%g", "x"))
		eve.refused(send("%DLQ%g", "x"))
		eve.must(send("%RETRY%own", "x"))
		dialAs(t, addr, "alice").must(send(message.TraceTopic, "x"))
	})

	t.Run("the right to all groups", func(t *testing.T) {
		root.must(putAccounts(account("broad", acl.User, acl.Rights{"*": acl.Sub, "t": acl.Deny}, acl.Rights{"*": acl.Sub})))
		root.must(heartbeat("r", "failing", "t"))
		root.must(with(sendBack("failing", position), Number("delayLevel", -1)))
		broad := dialAs(t, addr, "broad")
		broad.refused(pull("%RETRY%failing", 0))
		broad.refused(pull("%DLQ%failing", 0))
		broad.must(heartbeat("b", "broad", "open"))
		require.Equal(t, PullNotFound, broad.ask(pull("%RETRY%broad", 0)).Code)
		root.change("broad", func(a *acl.Account) { delete(a.Topics, "t") })
		require.Equal(t, []string{"private"}, bodies(t, broad.must(pull("%DLQ%failing", 0))))
	})

	t.Run("copies that outlive their topic and group", func(t *testing.T) {
		root.must(putAccounts(account("late", acl.User, acl.Rights{"*": acl.Sub, "gone": acl.Deny}, acl.Rights{"*": acl.Sub, "mine": acl.Sub})))
		original := positionOf(t, root.must(with(send("gone", "private"), Text("i", string(message.Properties("").With(message.PropertyKeys, "k"))))))
		root.must(heartbeat("r", "former", "gone"))
		root.must(with(sendBack("former", original), Number("delayLevel", -1)))
		root.must(NewCommand(UnregisterClient, Text("clientID", "r"), Text("consumerGroup", "former")))
		root.must(NewCommand(DeleteTopicInBroker, Text("topic", "gone")))
		var letter message.Record
		_, err := letter.Decode(root.must(pull("%DLQ%former", 0)).Body)
		require.NoError(t, err)

		late := dialAs(t, addr, "late")
		ways := map[string]*Command{
			"pull": pull("%DLQ%former", 0), "view": NewCommand(ViewMessageByID, Number("offset", letter.Position)), "send back": sendBack("mine", letter.Position),
			"query": NewCommand(QueryMessage, Text("topic", "%DLQ%former"), Text("key", "k"), Number("maxNum", 1),
				Number("beginTimestamp", 0), Number("endTimestamp", letter.StoreTime)),
		}
		for way, request := range ways {
			reply := late.ask(request)
			assert.Equal(t, NoPermission, reply.Code, way)
			assert.Empty(t, reply.Body, way)
		}
		root.change("late", func(a *acl.Account) { delete(a.Topics, "gone") })
		for _, request := range ways {
			late.must(request)
		}
	})

	t.Run("a retry cannot pose as another topic's", func(t *testing.T) {
		forged := with(send("open", "x"), Text("i", string(message.Properties("").With(message.PropertyRetryTopic, "t"))))
		copied := message.Record{Position: positionOf(t, dialAs(t, addr, "eve").must(forged))}
		for offset := range int64(2) { // the second is a copy of the first
			root.must(with(sendBack("trusting", copied.Position), Number("delayLevel", -1)))
			_, err := copied.Decode(root.must(pull("%DLQ%trusting", offset)).Body)
			require.NoError(t, err)
			require.Equal(t, "open", copied.Properties.Get(message.PropertyRetryTopic))
		}
	})

	t.Run("a consumer's answer cannot steer the relay", func(t *testing.T) {
		const bounced = EndSession + 1
		var asked atomic.Int32
		conn, err := Dial(t.Context(), addr, func(c *Conn, request *Command) {
			if request.Code == GetConsumerRunningInfo {
				asked.Add(1)
				c.Reply(request, NewCommand(bounced))
			}
		})
		require.NoError(t, err)
		defer conn.Close()
		signed{&peer{Conn: conn, t: t}, NewSigner(keysOf("eve"))}.must(heartbeat("odd", "own", "open"))
		reply := dialAs(t, addr, "root").ask(NewCommand(GetConsumerRunningInfo, Text("consumerGroup", "own"), Text("clientId", "odd")))
		require.Equal(t, SystemError, reply.Code)
		require.EqualValues(t, 1, asked.Load())
	})

	t.Run("creation and offsets", func(t *testing.T) {
		alice := dialAs(t, addr, "alice")
		alice.refused(send("new", "x"))
		require.Equal(t, TopicNotExist, root.ask(NewCommand(GetTopicConfig, Text("topic", "new"))).Code)
		asTool := func() *Command { return with(pull("t", 0), Text("consumerGroup", message.ToolsGroup)) }
		require.Equal(t, []string{"private"}, bodies(t, alice.must(asTool())))
		alice.refused(with(asTool(), Number("sysFlag", PullSubscription|PullCommitOffset), Number("commitOffset", 1)))
		alice.refused(commit("own", "t", 1))
		eve := dialAs(t, addr, "eve")
		eve.refused(commit("own", "t", 1))
		eve.refused(lock(LockQueues, "e", "own", "t"))
		eve.refused(heartbeat("e", "own", "t"))
	})

	t.Run("another account's client ID", func(t *testing.T) {
		alice, bob := dialAs(t, addr, "alice"), dialAs(t, addr, "bob")
		alice.must(heartbeat("a", "g", "t"))
		bob.refused(heartbeat("a", "g", "t"))
		bob.refused(with(heartbeat("a", "g", "t"), Text(ReplayField, "true")))
		bob.refused(lock(UnlockQueues, "a", "g", "t"))
		bob.refused(NewCommand(UnregisterClient, Text("clientID", "a"), Text("consumerGroup", "g")))
		require.Equal(t, []string{"a"}, root.members("g"))
	})

	t.Run("another account's producerId", func(t *testing.T) {
		numbered := func(sequence int) *Command {
			return with(send("t", "x"), Text("producerId", "same"), Number("sequence", sequence))
		}
		alice := dialAs(t, addr, "alice")
		bobs := number(t, dialAs(t, addr, "bob").must(numbered(1000)), "queueOffset")
		require.Equal(t, bobs+1, number(t, alice.must(numbered(1)), "queueOffset"))
		require.Equal(t, bobs+1, number(t, alice.must(numbered(1)), "queueOffset"), "a repeat is still stored once")
	})

	t.Run("check-backs", func(t *testing.T) {
		eve, evesMail := listenAs(t, addr, "eve")
		eve.must(producerBeat("same"))
		alice, mail := listenAs(t, addr, "alice")
		alice.must(producerBeat("same"))
		undecided := positionOf(t, alice.must(half("t", "private")))
		eve.must(producerBeat("same"))
		eve.must(NewCommand(UnregisterClient, Text("clientID", "same"), Text("producerGroup", "p")))
		eve.must(producerBeat("same"))
		for range 6 { // each check starts with another producer
			require.Equal(t, CheckTransaction, (<-mail).Code)
		}
		eve.refused(endTransaction(undecided, message.SysCommit))
		require.Empty(t, evesMail)
		alice.must(endTransaction(undecided, message.SysRollback))
	})

	t.Run("replies", func(t *testing.T) {
		replyTo := func(name string) Field {
			return Text("i", string(message.Properties("").With(message.PropertyReplyToClient, name)))
		}
		eve, evesMail := listenAs(t, addr, "eve")
		eve.must(with(send("open", "question"), replyTo("asker")))
		alice, mail := listenAs(t, addr, "alice")
		offset := number(t, alice.must(with(send("t", "question"), replyTo("asker"))), "queueOffset")

		bob := dialAs(t, addr, "bob")
		var question message.Record
		_, err := question.Decode(bob.must(pull("t", offset)).Body)
		require.NoError(t, err)
		name := question.Properties.Get(message.PropertyReplyToClient)
		for _, guess := range []string{"asker", name} {
			eve.must(producerBeat(guess))
			eve.must(with(send("open", "question"), replyTo(guess)))
		}
		answer := with(send("DefaultCluster_REPLY_TOPIC", "answer"), replyTo(name))
		answer.Code = SendReplyMessageV2
		bob.must(answer)
		require.Equal(t, "answer", string((<-mail).Body))
		require.Empty(t, evesMail)
	})

	t.Run("an admin's signature stays on the node", func(t *testing.T) {
		alice, mail := listenAs(t, addr, "alice")
		alice.must(heartbeat("asked", "g", "t"))
		root.must(NewCommand(GetConsumerRunningInfo, Text("consumerGroup", "g"), Text("clientId", "asked")))
		require.Equal(t, Fields{Text("consumerGroup", "g"), Text("clientId", "asked")}, (<-mail).Fields)
	})
}

func get(t *testing.T, n *procs.Node, path string, keys acl.Credentials, host ...string) (status int, text string) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+n.HTTPAddr+path, nil)
	require.NoError(t, err)
	if request.Close, request.Host = true, strings.Join(host, ""); keys.IsSet() {
		request.SetBasicAuth(keys.AccessKey, string(keys.SecretKey))
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(content)
}

func statusOf(t *testing.T, n *procs.Node, path string, keys acl.Credentials, host ...string) int {
	status, _ := get(t, n, path, keys, host...)
	return status
}

func TestHTTPPortNeedsAMonitor(t *testing.T) {
	n := start(t, 1).Nodes[0]
	var none acl.Credentials
	guarded := []string{"/status", "/metrics", "/api/node", "/api/overview"}
	for _, path := range guarded {
		assert.Equal(t, http.StatusOK, statusOf(t, n, path, none), path)
		assert.Equal(t, http.StatusMisdirectedRequest, statusOf(t, n, path, none, "rebound.example"), path)
	}

	open := dial(t, n.BrokerAddr)
	open.must(send("t", "private"))
	require.Contains(t, open.ask(putAccounts(worker("worker"))).Remark, "one of them must be an admin")
	open.must(putAccounts(worker("worker"), account("monitor", acl.Monitor, nil, nil), account("admin", acl.Admin, nil, nil)))
	require.Equal(t, NoPermission, open.ask(send("t", "x")).Code)
	for _, path := range guarded {
		for keys, want := range map[acl.Credentials]int{
			none: 401, {AccessKey: "admin"}: 401, {AccessKey: "admin", SecretKey: keysOf("worker").SecretKey}: 401, keysOf("nobody"): 401,
			keysOf("worker"): 403, keysOf("monitor"): 200, keysOf("admin"): 200,
		} {
			assert.Equal(t, want, statusOf(t, n, path, keys), "%s as %s", path, keys.AccessKey)
		}
	}
	for _, path := range []string{"/healthz", "/readyz", "/"} {
		assert.Equal(t, http.StatusOK, statusOf(t, n, path, none), path)
	}
	assert.Equal(t, http.StatusForbidden, statusOf(t, n, "/api/messages?topic=t&value=0@0", keysOf("monitor")))
	_, found := get(t, n, "/api/messages?topic=t&value=0@0", keysOf("admin"))
	assert.Contains(t, found, "private")
	_, metrics := get(t, n, "/metrics", keysOf("monitor"), "scraped.by.name.example")
	assert.Regexp(t, `keelmq_refused_requests_total\S* [1-9]`, metrics)
}

func TestAllowAnonymousStillChecksSignatures(t *testing.T) {
	t.Parallel()
	n := startGuarded(t, 1, "--allow-anonymous").Nodes[0]
	anonymous := dial(t, n.BrokerAddr)
	anonymous.must(heartbeat("c", "g", "t"))
	anonymous.must(putAccounts(worker("worker")))
	require.Equal(t, "c", anonymous.members("g"))
	dialAs(t, n.BrokerAddr, "worker").must(send("t", "x"))
	dialAs(t, n.BrokerAddr, "worker").refused(send("other", "x"))
	dialAs(t, n.BrokerAddr, "nobody").refused(send("t", "x"))
	assert.Equal(t, http.StatusOK, statusOf(t, n, "/metrics", acl.Credentials{}))
	assert.Equal(t, http.StatusUnauthorized, statusOf(t, n, "/api/node", acl.Credentials{}))
}

// A node that knows of no account checks no signature, as one with a blank or lagging replica would.
func TestNodeThatKnowsNoAccountGetsNothingFromItsLeader(t *testing.T) {
	t.Parallel()
	secretFile := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(secretFile, []byte(keysOf("root").SecretKey), 0o600))
	g := procstest.New(t, procs.Options{Flags: []string{"--leader-idle", "3s"}})
	leader, unaware := g.Nodes[0], g.Nodes[1]
	leader.Flags = []string{"--admin-key", "root", "--admin-secret-file", secretFile}
	procstest.Up(t, g)
	root := dialAs(t, leader.BrokerAddr, "root")
	eventually(t, "the node with the admin leads", func() bool {
		dial(t, unaware.BrokerAddr).ask(NewCommand(TransferLeader, Text("to", leader.Name)))
		reply := root.ask(NewCommand(GetStatus))
		return reply.Code == Success && body[NodeStatus](t, reply).Name == leader.Name
	})
	forged := send("t", "x")
	forged.Remark = "admin"
	for addr, request := range map[string]*Command{
		unaware.BrokerAddr: forged, unaware.NamesrvAddr: NewCommand(PutKVConfig, Text("namespace", "n"), Text("key", "k"), Text("value", "v")),
	} {
		reply := dial(t, addr).ask(request)
		require.Equal(t, ErrorReply(acl.ErrUnchecked).Remark, reply.Remark)
		require.Equal(t, ServiceNotAvailable, reply.Code)
	}
}

func TestBlankNodeServesNothing(t *testing.T) {
	g := start(t, 3)
	leader, followers := roles(t, g)
	open := dial(t, leader.BrokerAddr)
	open.must(send("t", "private"))
	open.must(putAccounts(account("admin", acl.Admin, nil, nil)))
	for _, n := range g.Nodes {
		n.Kill()
	}
	blank := followers[0]
	require.NoError(t, blank.Wipe())
	require.NoError(t, blank.Start())
	eventually(t, "the node listens", func() bool {
		_, err := blank.Status(t.Context())
		return err == nil
	})
	require.Equal(t, http.StatusServiceUnavailable, statusOf(t, blank, "/metrics", acl.Credentials{}))

	// It is asked all the while that it catches up.
	require.NoError(t, g.Start())
	eventually(t, "the node knows the accounts", func() bool {
		names := dial(t, blank.NamesrvAddr)
		defer names.Close()
		found, err := names.try(route("t"))
		require.True(t, err != nil || found.Code != Success)
		c := dial(t, blank.BrokerAddr)
		defer c.Close()
		reply := c.ask(pull("t", 0))
		require.Empty(t, reply.Body)
		return reply.Code == NoPermission
	})
}

func TestGroupRegistersAsItsAdmin(t *testing.T) {
	t.Parallel()
	host := startGuarded(t, 1).Nodes[0]
	startGuarded(t, 1, "--broker-name", "broker-b", "--namesrv", host.NamesrvAddr)
	intruder := startAnother(t, 1, "--broker-name", "broker-c", "--namesrv", host.NamesrvAddr).Nodes[0]
	eventually(t, "the unsigned registration is refused", func() bool { return strings.Contains(logOf(t, intruder), "not signed") })
	root := dialAs(t, host.NamesrvAddr, "root")
	listed := func() map[string]BrokerData {
		return body[ClusterInfo](t, root.must(NewCommand(GetClusterInfo))).Brokers
	}
	eventually(t, "the signed one is listed", func() bool { return listed()["broker-b"].Name != "" })
	require.Len(t, listed(), 2)
}

func TestSecretsAreKeptAndNeverShown(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, 1, "--log-level", "debug")
	n := g.Nodes[0]
	root := dialAs(t, n.BrokerAddr, "root")
	root.must(putAccounts(worker("early")))
	for range 4 { // so that the restart begins with a checkpoint
		root.must(send("t", strings.Repeat("x", 600<<10)))
	}
	root.must(putAccounts(worker("late")))
	shown := []string{root.ask(putAccounts(account("a:b", acl.User, nil, nil))).Remark}
	for _, code := range []Code{ListAccounts, GetBrokerConfig, GetBrokerRuntimeInfo, GetStatus, GetOverview} {
		shown = append(shown, string(root.must(NewCommand(code)).Body))
	}
	signed{dial(t, n.BrokerAddr), NewSigner(acl.Credentials{AccessKey: string(keysOf("late").SecretKey), SecretKey: "swapped"})}.refused(send("t", "x"))

	dir := filepath.Dir(n.DataDir)
	backup, restored, secretFile := filepath.Join(dir, "backup"), filepath.Join(dir, "restored"), filepath.Join(dir, "admin.secret")
	keelmq := func(args ...string) string {
		output, err := exec.CommandContext(t.Context(), procstest.Binary(t), args...).CombinedOutput()
		require.NoError(t, err, "%s", output)
		shown = append(shown, string(output))
		return string(output)
	}
	keelmq("backup", "-n", n.NamesrvAddr, "--access-key", "root", "--secret-file", secretFile, backup)
	n.Kill()
	keelmq("restore", backup, "--data", restored)
	keelmq("serve", "--check", "--admin-key", "root", "--admin-secret-file", secretFile)
	require.Contains(t, keelmq("dump", restored), `"accessKey":"late"`)
	require.Contains(t, keelmq("dump", "--state", restored), `"accessKey":"early"`)
	keelmq("dump", "--json", "--bodies", backup)
	for _, text := range append(shown, logOf(t, n)) {
		require.NotContains(t, text, "the secret of")
	}
	for _, folder := range []string{n.DataDir, backup, restored} {
		require.NoError(t, filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				assert.Zero(t, info.Mode().Perm()&0o077, path)
			}
			return err
		}))
	}

	procstest.Up(t, g)
	for _, name := range []string{"early", "late"} {
		dialAs(t, n.BrokerAddr, name).must(send("t", "x"))
	}
}

func TestReplyIsHeldToTheLargestSize(t *testing.T) {
	c := dial(t, start(t, 1, "--max-message-size", "10").Nodes[0].BrokerAddr)
	for _, code := range []Code{SendMessageV2, SendReplyMessageV2} {
		request := send("t", "eleven long")
		request.Code = code
		require.Contains(t, c.ask(request).Remark, "the limit is 10", code)
	}
}
