package compat

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/test/driver"
)

// tool is a scene with mqadmin, from the release of its client.
type tool struct {
	scene
	run func(args ...string) string
	sdk *client.Client
}

// expect runs a command, in which $T and $G stand for the topic and the group, and checks its output.
func (m tool) expect(command string, patterns ...string) string {
	m.Helper()
	names := strings.NewReplacer("$T", m.topic, "$G", m.group)
	output := m.run(strings.Fields(names.Replace(command))...)
	assert.NotRegexp(m, `(?m)^\s+at .*\(|SubCommandException`, output, command)
	for _, pattern := range patterns {
		assert.Regexp(m, "(?m)"+names.Replace(pattern), output, command)
	}
	return output
}

func (m tool) awaitLag(want int64) {
	m.Helper()
	eventually(m, pollPatience, func() error {
		parts, err := m.sdk.Group(m.Context(), m.group)
		if err != nil {
			return err
		}
		return unless(parts[0].Lag == want, "the group is %+v", parts[0].Queues)
	})
}

func TestMQAdmin(t *testing.T) {
	t.Parallel()
	// The last is the library of rocketmq-dashboard 2.1.0, as that sets it up.
	for name, f := range map[string]driver.Flavor{"java4": driver.Java4, "java5": driver.Java5, "java5-vip": driver.Java5} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newKeelmq(t, 3)
			c.Start(t)
			sdk, err := client.Connect(t.Context(), strings.Join(c.NameServers(), ";"), client.WithTimeout(patience))
			require.NoError(t, err)
			defer sdk.Close()
			m := tool{newScene(t, c, f), f.Release.Shell(t, c.NameServers()), sdk}
			m.run("setProperty", "com.rocketmq.sendMessageWithVIPChannel", fmt.Sprint(name == "java5-vip"))
			eventually(t, pollPatience, func() error { // a JVM's first request loads so many classes that it can time out
				output := m.run("topicList")
				return unless(strings.Contains(output, "TBW102"), "%s", output)
			})

			sent := m.createAndFill()
			m.lookAtBroker()
			m.findMessages(sent)
			m.resetStoppedGroup()
			m.lookAtRunningGroup(sent)
			m.shrinkOrderedTopic()
			m.takeDown()
		})
	}
}

// createAndFill sends with keelmq's SDK: mqadmin dials the address inside an ID, and these have none.
func (m tool) createAndFill() (sent []client.Receipt) {
	m.expect("updateTopic -c DefaultCluster -t $T -r 1 -w 1", `success`)
	m.expect("updateTopic -c DefaultCluster -t $T_ordered -r 2 -w 2 -o true", `orderConf=\[broker-a:2\]`)
	m.expect("updateSubGroup -c DefaultCluster -g $G -r 3", `success`)
	p, err := m.sdk.NewProducer(m.Context())
	require.NoError(m, err)
	for i := range 5 {
		receipt, err := p.Send(m.Context(), client.Message{Topic: m.topic, Body: fmt.Append(nil, "body-", i), Keys: []string{fmt.Sprint("key-", i)}})
		require.NoError(m, err)
		sent = append(sent, receipt)
	}
	m.expect("topicList", `^$T$`)
	m.expect("topicRoute -t $T", `broker-a`)
	m.expect("topicStatus -t $T", `^broker-a +0 +0 +5 +\d{4}-`)
	return sent
}

func (m tool) lookAtBroker() {
	m.expect("clusterList", `^DefaultCluster +broker-a +0 +127.0.0.1:\d+ +V4_9_8 +\d+\.\d+\(.* [01]\.\d{4}`)
	m.expect("clusterList -m", `^DefaultCluster +broker-a +0 +0 +5 +0$`)
	m.expect("brokerStatus -b "+m.cluster.BrokerAddr(), `^msgPutTotalTodayNow *: 5$`)
	m.expect("getBrokerConfig -b "+m.cluster.BrokerAddr(), `^fileReservedTime += +72$`)
}

func (m tool) findMessages(sent []client.Receipt) {
	m.Cleanup(func() { // mqadmin saves each body that it shows under this fixed path
		for _, receipt := range sent {
			os.Remove("/tmp/rocketmq/msgbodys/" + receipt.ID)
		}
	})
	m.expect("queryMsgByKey -t $T -k key-2", sent[2].ID+` +0 +2$`)
	m.expect("queryMsgByOffset -t $T -b broker-a -i 0 -o 3", `^Keys: +\[key-3\]`)
	m.expect(m.byID(sent[1]), `^Keys: +\[key-1\]`, `^Queue Offset: +1$`)
	m.expect("queryMsgByUniqueKey -t $T -i "+sent[4].ID, `^Keys: +\[key-4\]`)
}

func (m tool) byID(r client.Receipt) string {
	if m.lib.Release.Client < "5" {
		return "queryMsgById -i " + r.OffsetID
	}
	return "queryMsgById -t $T -i " + r.OffsetID
}

func (m tool) resetStoppedGroup() {
	m.expect("resetOffsetByTime -g $G -t $T -s now", `^broker-a +0 +5\b`)
	m.awaitLag(0)
	m.expect("resetOffsetByTime -g $G -t $T -s 0", `^broker-a +0 +0\b`)
	m.awaitLag(5)
	if m.lib.Release.Client >= "5" {
		m.expect("resetOffsetByTime -g $G -t $T -s 0 -b " + m.cluster.BrokerAddr() + " -q 0 -o 3")
		m.awaitLag(2)
		m.expect("resetOffsetByTime -g $G -t $T -s 0")
	}
}

func (m tool) lookAtRunningGroup(sent []client.Receipt) {
	consumer := m.consumer(driver.Push, "")
	awaitArrivals := func(count int) {
		eventually(m, pollPatience, func() error {
			return unless(len(consumer.Arrivals()) >= count, "%d of %d messages have arrived", len(consumer.Arrivals()), count)
		})
	}
	awaitArrivals(5)
	m.awaitLag(0)
	connections := m.expect("consumerConnection -g $G", `JAVA`, `CONSUME_PASSIVELY`, `$T +`)
	clientID := regexp.MustCompile(`\S+@\S+`).FindString(connections)
	m.expect("consumerProgress -g $G -s true", `broker-a +0 +5 +5 +\S+ +0 `, `Diff Total: 0`)
	m.expect("consumerProgress", `^\S+ +1 +\S+ +PUSH +CLUSTERING +\d+ +0`)
	m.expect("consumerStatus -g $G -i "+clientID, `#Consumer MQ Detail#`, `consumerGroup +: $G`)
	m.expect("topicList -c", `^DefaultCluster +$T +$G`)
	m.expect("statsAll -t $T", `^$T +$G +0 +[\d.]+ +[\d.]+ +5 +5$`)
	m.expect(m.byID(sent[0]), `consumerGroup=$G, trackType=CONSUMED`)
	verdict := m.expect(m.byID(sent[0])+" -g $G -d "+clientID, `consumeResult=CR_`)
	if m.lib.Release.Client >= "5" { // the driver's listener cannot take the class that Java 4 gives it here
		assert.Contains(m, verdict, "CR_SUCCESS")
		awaitArrivals(6)
	}
	before := len(consumer.Arrivals())

	m.expect("resetOffsetByTime -g $G -t $T -s 0", `^broker-a +0 +0\b`)
	_, err := m.sdk.TransferLeader(m.Context(), "broker-a", "")
	require.NoError(m, err)
	awaitArrivals(before + 5)
	m.awaitLag(0)

	m.send(m.producer(), m.message("", "from Java"))
	eventually(m, pollPatience, func() error { // it is known from its first heartbeat
		output := m.run("producerConnection", "-g", m.group, "-t", m.topic)
		return unless(strings.Contains(output, "JAVA"), "%s", output)
	})
	consumer.Close(m)
}

// shrinkOrderedTopic leaves mqadmin's note of 8 queues in the name servers, which producers prefer to the route.
func (m tool) shrinkOrderedTopic() {
	m.topic += "_shrunk"
	m.expect("updateTopic -c DefaultCluster -t $T -r 8 -w 8 -o true", `success`)
	m.expect("updateTopic -c DefaultCluster -t $T -r 4 -w 4", `success`)
	p := m.producer()
	for _, message := range m.numbered("order", 16) {
		require.Less(m, p.Send(m, driver.Async, message).Queue.ID, 4)
	}
}

func (m tool) takeDown() {
	m.expect("deleteSubGroup -c DefaultCluster -g $G -r true", `delete subscription group \[$G\] .* success`)
	_, err := m.sdk.Group(m.Context(), m.group)
	assert.ErrorIs(m, err, client.ErrGroupNotFound)
	m.expect("deleteTopic -c DefaultCluster -t $T", `from NameServer success`)
	assert.NotRegexp(m, "(?m)^"+m.topic+"$", m.expect("topicList"))
	m.expect("wipeWritePerm -b broker-a", `OK, \d+`)
	shares, err := m.sdk.Topic(m.Context(), m.topic+"_ordered")
	require.NoError(m, err)
	assert.Equal(m, client.ReadOnly, shares[0].Permission)
}
