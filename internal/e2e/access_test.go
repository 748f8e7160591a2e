package e2e

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/message"
	. "github.com/keelmq/keelmq/remoting" //nolint:staticcheck // the tests are written in its terms
)

func keysOf(name string) acl.Credentials {
	return acl.Credentials{AccessKey: name, SecretKey: acl.Secret("the secret of " + name)}
}

func startGuarded(t *testing.T, size int, flags ...string) *procs.Group {
	return procstest.Start(t, procs.Options{
		Size: size, Admin: keysOf("root"), Flags: append([]string{"--leader-idle", "3s", "--segment-size", "1MiB"}, flags...),
	})
}

func account(name string, role acl.Role, topics, groups acl.Rights) acl.Account {
	return acl.Account{Credentials: keysOf(name), Role: role, Topics: topics, Groups: groups}
}

// worker has every right to topic t and group g.
func worker(name string) acl.Account {
	return account(name, acl.User, acl.Rights{"t": acl.PubSub, "%DLQ%g": acl.Sub}, acl.Rights{"g": acl.Sub})
}

func putAccounts(accounts ...acl.Account) *Command {
	return NewCommand(PutAccounts).WithBody(Marshal(accounts))
}

// signed is a connection on which each request is signed.
type signed struct {
	*peer
	*Signer
}

func dialAs(t testing.TB, addr, name string) signed {
	return signed{dial(t, addr), NewSigner(keysOf(name))}
}

func (s signed) ask(request *Command) *Command {
	s.t.Helper()
	return s.peer.ask(s.Sign(request))
}

func (s signed) must(request *Command) *Command {
	s.t.Helper()
	return s.peer.must(s.Sign(request))
}

func (s signed) refused(request *Command) {
	s.t.Helper()
	reply := s.ask(request)
	require.Equal(s.t, NoPermission, reply.Code, reply.Remark)
}

func positionOf(t testing.TB, stored *Command) int64 {
	_, position, err := message.ParseMessageID(stored.Fields.Get("msgId"))
	require.NoError(t, err)
	return position
}

func half(topic, text string) *Command {
	return with(send(topic, text), Number("f", message.SysPrepared), Text("i", string(message.Properties("").With(message.PropertyTransaction, "true").With(message.PropertyProducerGroup, "p"))))
}

func endTransaction(position int64, decision int) *Command {
	return NewCommand(EndTransaction, Text("producerGroup", "p"), Number("commitOrRollback", decision), Number("commitLogOffset", position))
}

func sendBack(group string, position int64) *Command {
	return NewCommand(SendMessageBack, Text("group", group), Number("offset", position), Number("delayLevel", 0))
}

func lock(code Code, clientID, group, topic string) *Command {
	return NewCommand(code).WithBody(Marshal(LockRequest{Group: group, ClientID: clientID, Queues: []Queue{{Topic: topic, BrokerName: "broker-a"}}}))
}

// row is a request about topic t and group g, and the accounts besides admins that may make it.
type row struct {
	request *Command
	allowed []string
}

var (
	everybody  = []string{"stranger", "worker", "monitor"}
	workers    = []string{"worker"}
	monitors   = []string{"monitor"}
	onlookers  = []string{"worker", "monitor"}
	onlyAdmins = []string{}
)

func brokerRows(message, undecided int64) map[Code]row {
	about := func(code Code, allowed []string, more ...Field) row {
		return row{NewCommand(code, append(more, Text("topic", "t"), Text("group", "g"), Text("consumerGroup", "g"), Number("queueId", 0))...), allowed}
	}
	as := func(code Code, request *Command) row {
		request.Code = code
		return row{request, workers}
	}
	longSend := func() *Command {
		return NewCommand(0, Text("topic", "t"), Number("queueId", 0), Number("sysFlag", 0), Number("bornTimestamp", 1), Number("flag", 0))
	}
	rows := []row{
		as(SendMessage, longSend()), as(SendReplyMessage, longSend()),
		as(SendMessageV2, send("t", "x")), as(SendBatchMessage, send("t", "")), as(SendReplyMessageV2, send("t", "x")),
		as(PullMessage, pull("t", 0)), as(LitePullMessage, pull("t", 0)),
		{sendBack("g", message), workers},
		{endTransaction(undecided, 0), workers},
		{heartbeat("c", "g", "t"), workers},
		{lock(LockQueues, "l", "g", "t"), workers},
		{lock(UnlockQueues, "l", "g", "t"), workers},
		about(ViewMessageByID, workers, Number("offset", message)),
		// Admins get as far as the arguments, which are wrong so that nothing changes.
		about(TransferLeader, onlyAdmins, Text("to", "nobody")),
		about(PopMessage, workers, Number("maxMsgNums", 1), Number("invisibleTime", 1000)),
		{NewCommand(BatchAckMessage).WithBody(Marshal(BatchAck{Acks: []QueueAcks{{Group: "g", Topic: "t", Bits: []byte{1}}}})), workers},
		{NewCommand(QueryAssignment).WithBody(Marshal(AssignmentRequest{Group: "g", Topic: "t", Strategy: "AVG"})), workers},
		{NewCommand(SetConsumeMode).WithBody(Marshal(ConsumeModeRequest{Group: "g", Topic: "t", Mode: PopMode})), onlyAdmins},
		{NewCommand(DeleteTopicInBroker), onlyAdmins},
		{NewCommand(CheckClientConfig), everybody},
		{NewCommand(GetStatus), everybody},
	}
	for _, group := range []struct {
		allowed []string
		codes   []Code
	}{
		{workers, []Code{RecallMessage, QueryMessage, UpdateConsumerOffset, UnregisterClient, ResetOffsetByTime, ApplyReset, Redrive, AckMessage, ChangeInvisibleTime}},
		{onlookers, []Code{
			SearchOffsetByTime, GetMaxOffset, GetMinOffset, GetEarliestStoreTime, GetTopicStats, GetTopicConfig, QueryConsumerOffset,
			GetConsumeStats, GetConsumerList, GetConsumerConns, GetGroupConfig, GetTopicsOfGroup, GetConsumeTimeSpan, DescribeGroup, PlanReset,
		}},
		{monitors, []Code{
			GetAllTopicConfig, GetAllGroupConfig, GetProducerConns, GetAllProducers, GetBrokerConfig, GetBrokerRuntimeInfo, GetStatsData,
			GetSystemTopicsOfBroker, GetGroupsOfTopic, GetOverview, ListGroups, ListPending,
		}},
		{onlyAdmins, []Code{
			UpdateTopic, UpdateGroup, DeleteGroup, GetConsumerRunningInfo, ConsumeMessageDirectly, RegisterFilterServer, AddMember, RemoveMember,
			GetLogRange, ReadLog, ReadCheckpoint, ListAccounts, PutAccounts, DeleteAccount, ResolvePending,
		}},
	} {
		for _, code := range group.codes {
			rows = append(rows, about(code, group.allowed))
		}
	}
	return byCode(append(rows, about(GetConsumerStatus, monitors, Text("clientAddr", "nobody"))))
}

func namesrvRows() map[Code]row {
	rows := []row{{route("t"), everybody}, {NewCommand(GetClusterInfo), everybody}, {NewCommand(GetStatus), everybody}}
	for _, code := range []Code{GetAllTopics, GetTopicsByCluster, GetSystemTopics, GetKVConfig} {
		rows = append(rows, row{NewCommand(code), monitors})
	}
	for _, code := range []Code{
		RegisterBroker, UnregisterBroker, QueryDataVersion, BrokerHeartbeat, DeleteTopicInNamesrv, WipeWritePerm, AddWritePerm, PutKVConfig, DeleteKVConfig,
	} {
		rows = append(rows, row{NewCommand(code), onlyAdmins})
	}
	return byCode(rows)
}

func byCode(rows []row) map[Code]row {
	table := map[Code]row{}
	for _, r := range rows {
		table[r.request.Code] = r
	}
	return table
}

func TestEveryRequestCodeAgainstEveryCaller(t *testing.T) {
	t.Parallel()
	leader, followers := roles(t, startGuarded(t, 3, "--transaction-timeout", "1h"))
	root := dialAs(t, leader.BrokerAddr, "root")
	root.must(putAccounts(
		worker("worker"), account("monitor", acl.Monitor, nil, nil), account("admin", acl.Admin, nil, nil),
		account("stranger", acl.User, acl.Rights{"*": acl.PubSub, "t": acl.Deny}, acl.Rights{"*": acl.Sub, "g": acl.Deny}),
	))
	rows := brokerRows(positionOf(t, root.must(send("t", "x"))), positionOf(t, root.must(half("t", "x"))))

	for where, n := range map[string]*procs.Node{"leader": leader, "follower": followers[0]} {
		t.Run("broker on the "+where, func(t *testing.T) { checkRows(t, n.BrokerAddr, rows) })
		t.Run("name server on the "+where, func(t *testing.T) { checkRows(t, n.NamesrvAddr, namesrvRows()) })
	}
	t.Run("broker codes without a row", func(t *testing.T) { checkNothingElseIsServed(t, leader.BrokerAddr, rows) })
	t.Run("name server codes without a row", func(t *testing.T) { checkNothingElseIsServed(t, leader.NamesrvAddr, namesrvRows()) })
}

func checkRows(t *testing.T, addr string, rows map[Code]row) {
	callers := map[string]signed{
		"anonymous":    {dial(t, addr), nil},
		"wrong secret": {dial(t, addr), NewSigner(acl.Credentials{AccessKey: "admin", SecretKey: keysOf("worker").SecretKey})},
		"unknown key":  dialAs(t, addr, "nobody"),
	}
	for _, name := range append([]string{"admin", "root"}, everybody...) {
		callers[name] = dialAs(t, addr, name)
	}
	for name, caller := range callers {
		for _, code := range slices.Sorted(maps.Keys(rows)) {
			request := *rows[code].request
			request.Remark = "admin" // the built-in admin's stamp, which must count for nothing from a client
			if code == Heartbeat {
				request = *heartbeat(name, "g", "t")
			}
			reply, what := caller.ask(&request), fmt.Sprintf("code %d from %s", code, name)
			if name == "admin" || name == "root" || slices.Contains(rows[code].allowed, name) {
				assert.NotContains(t, []Code{NoPermission, CodeNotSupported}, reply.Code, "%s: %s", what, reply.Remark)
			} else {
				assert.Equal(t, NoPermission, reply.Code, "%s: %s", what, reply.Remark)
				assert.Empty(t, reply.Body, what)
			}
		}
	}
}

// checkNothingElseIsServed tries every code that fits a binary header, and those around POP's.
func checkNothingElseIsServed(t *testing.T, addr string, rows map[Code]row) {
	root, replies := dialAs(t, addr, "root"), map[Code]<-chan *Command{}
	for code := Code(0); code <= BatchAckMessage+100; code++ {
		if code == math.MaxInt16+2 {
			code = PopMessage - 100
		}
		if _, has := rows[code]; !has {
			replies[code] = root.later(root.Sign(NewCommand(code)))
		}
	}
	for code, reply := range replies {
		if got := <-reply; got == nil || got.Code != CodeNotSupported {
			t.Errorf("request code %d is served, and has no row in this test: %+v", code, got)
		}
	}
}
