package compat

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/driver"
	"github.com/keelmq/keelmq/test/rocketmq"
)

var rootKeys = acl.Credentials{AccessKey: "the-admin", SecretKey: acl.NewSecret()}

// guarded is a scene on a group with accounts. Its own account has its topic and its group, and nothing else.
type guarded struct {
	scene
	sdk     *client.Client
	account acl.Credentials
}

func startGuarded(t *testing.T) (keelmq, *client.Client) {
	c := keelmq{procstest.Start(t, procs.Options{Admin: rootKeys, Flags: []string{
		"--leader-idle", "6s", "--segment-size", "16MiB", "--delay-levels", "100ms", "--transaction-timeout", "1s",
	}})}
	sdk, err := client.Connect(t.Context(), strings.Join(c.NameServers(), ";"),
		client.WithTimeout(patience), client.WithCredentials(rootKeys.AccessKey, string(rootKeys.SecretKey)))
	require.NoError(t, err)
	t.Cleanup(func() { sdk.Close() })
	return c, sdk
}

func newGuarded(t *testing.T, c keelmq, sdk *client.Client, f driver.Flavor) guarded {
	s := guarded{scene: newScene(t, c, f), sdk: sdk}
	s.account = acl.Credentials{AccessKey: s.topic, SecretKey: "密钥 " + acl.NewSecret()}
	require.NoError(t, sdk.CreateTopic(t.Context(), s.topic, client.TopicSettings{Queues: 1}))
	require.NoError(t, sdk.PutAccounts(t.Context(), "broker-a", client.Account{
		Credentials: s.account, Role: acl.User, Topics: acl.Rights{s.topic: acl.PubSub}, Groups: acl.Rights{s.group: acl.Sub},
	}))
	if f == driver.Spring || f == driver.Cpp || f == driver.Go212 { // they have no admin, or one that does not sign for routes
		return s
	}
	// A JVM's first request loads so many classes that it can time out.
	routes := s.lib.AdminWith(t, s.as(s.account))
	eventually(t, patience, func() error {
		_, err := routes.Queues(s.topic)
		return err
	})
	return s
}

func (s guarded) as(keys acl.Credentials) driver.Config {
	config := s.config("")
	config.AccessKey, config.SecretKey = keys.AccessKey, string(keys.SecretKey)
	return config
}

func (s guarded) sender(options driver.AppConfig) *driver.App {
	config := s.as(s.account)
	config.Topic, config.Group, config.App = "", s.group+"_sender", options
	return s.lib.App(s, config)
}

func (s guarded) queue() driver.Queue { return driver.Queue{Topic: s.topic, Broker: "broker-a"} }

func TestAccounts(t *testing.T) {
	t.Parallel()
	c, sdk := startGuarded(t)
	var wg sync.WaitGroup
	for _, f := range []driver.Flavor{driver.GoSigned, driver.Java4, driver.Java5, driver.Java5Binary} {
		wg.Go(func() {
			t.Run("rights suffice/"+f.Name, func(t *testing.T) { narrowRightsSuffice(newGuarded(t, c, sdk, f)) })
			t.Run("ordered/"+f.Name, func(t *testing.T) { narrowRightsSufficeForLocks(newGuarded(t, c, sdk, f)) })
			t.Run("refusals/"+f.Name, func(t *testing.T) { othersAreRefused(newGuarded(t, c, sdk, f)) })
		})
	}
	for _, f := range driver.Others {
		wg.Go(func() {
			t.Run("everyday/"+f.Name, func(t *testing.T) { narrowRightsSufficeEveryday(newGuarded(t, c, sdk, f)) })
			t.Run("ordered/"+f.Name, func(t *testing.T) { narrowRightsSufficeForLocks(newGuarded(t, c, sdk, f)) })
		})
	}
	wg.Wait()
	for _, f := range []driver.Flavor{driver.Java4, driver.Java5} {
		t.Run("mqadmin/"+f.Name, func(t *testing.T) { mqadminSigns(newGuarded(t, c, sdk, f)) })
	}
}

func narrowRightsSuffice(s guarded) {
	config := s.as(s.account)
	config.App.TraceTopic = "RMQ_SYS_TRACE_TOPIC"
	a := s.lib.App(s, config)
	plain := s.marked("plain", "userText", "引号\"\\ \t😀")
	plain.Keys = "key"
	a.Producer.Send(s, driver.Sync, plain)
	p := s.lib.Producer(s, s.as(s.account))
	p.Send(s, driver.Async, s.message("", "async"))
	p.Send(s, driver.OneWay, s.message("", "one way"))
	p.Send(s, driver.Batch, s.numbered("batch", 2)...)
	a.Producer.Send(s, driver.Sync, s.marked("retried", driver.Failures, "1"))
	s.send(s.sender(driver.AppConfig{Transactional: true}).Producer,
		s.marked("committed", driver.Decision, "commit"), s.marked("checked", driver.CheckedDecision, "commit"))
	arrivals := s.awaitBodies(a.Consumer, "plain", "async", "one way", "batch-0", "batch-1", "retried", "retried", "committed", "checked")
	// The consumer's threads report in any order.
	first := arrivals[slices.IndexFunc(arrivals, func(arrival driver.Arrival) bool { return string(arrival.Body) == "plain" })]
	require.Equal(s, "re: ping", s.sender(driver.AppConfig{}).Request(s, s.queue(), s.message("", "ping")))

	if s.lib.Flavor != driver.GoSigned {
		for _, find := range []func() ([]driver.Delivery, error){
			func() ([]driver.Delivery, error) { return a.ByKey(s.topic, "key") },
			func() ([]driver.Delivery, error) { return a.ByUniqueKey(s.topic, first.Properties["UNIQ_KEY"]) },
			func() ([]driver.Delivery, error) { return a.ByOffsetID(s.topic, first.OffsetID) },
		} {
			found, err := find()
			require.NoError(s, err)
			require.Len(s, found, 1)
		}
	}
	eventually(s, patience, func() error {
		trace, err := s.sdk.Trace(s.Context(), first.Properties["UNIQ_KEY"])
		return errors.Join(err, unless(len(trace) > 0, "the message has no trace"))
	})
	s.awaitStoredOffsets()
}

func (s guarded) awaitStoredOffsets() {
	eventually(s, patience, func() error {
		progress, err := s.sdk.GroupProgress(s.Context(), s.group, s.topic)
		return errors.Join(err, unless(len(progress) == 1 && progress[0].Lag == 0, "the group has committed %+v", progress))
	})
}

// narrowRightsSufficeEveryday is there because each library has its own idea of what a signature covers.
func narrowRightsSufficeEveryday(s guarded) {
	a := s.lib.App(s, s.as(s.account))
	p := s.lib.Producer(s, s.as(s.account))
	s.sendUntilAcknowledged(p, s.marked("retried", driver.Failures, "1", "userText", "引号\"\\ \t"))
	s.awaitBodies(a.Consumer, "retried", "retried")
	p.Send(s, driver.Async, s.message("", "async"))
	p.Send(s, driver.OneWay, s.message("", "one way"))
	p.Send(s, driver.Batch, s.numbered("batch", 2)...)
	s.awaitBodies(a.Consumer, "retried", "retried", "async", "one way", "batch-0", "batch-1")
	s.awaitStoredOffsets()

	_, err := s.lib.Producer(s, s.as(acl.Credentials{AccessKey: s.account.AccessKey, SecretKey: rootKeys.SecretKey})).Try(driver.Sync, s.message("", "refused"))
	require.Error(s, err)
}

func narrowRightsSufficeForLocks(s guarded) {
	p, m := s.lib.Producer(s, s.as(s.account)), s.message("", "in order")
	if s.lib.Flavor == driver.Spring { // this may be its JVM's first request, whose lookup of the route can time out
		s.sendUntilAcknowledged(p, m)
	} else {
		s.send(p, m)
	}
	config := s.as(s.account)
	config.App.Orderly = true
	s.awaitBodies(s.lib.App(s, config).Consumer, "in order")
}

func othersAreRefused(s guarded) {
	for _, keys := range []acl.Credentials{{}, {AccessKey: s.account.AccessKey, SecretKey: rootKeys.SecretKey}} {
		_, err := s.lib.Producer(s, s.as(keys)).Try(driver.Sync, s.message("", "refused"))
		require.Error(s, err)
	}
	p := s.lib.Producer(s, s.as(s.account))
	_, err := p.Try(driver.Sync, driver.Message{Topic: "DefaultCluster", Body: []byte("refused")})
	require.ErrorContains(s, err, "may not send to topic")
	require.Zero(s, p.Send(s, driver.Sync, s.message("", "first")).Offset)

	reader := s.lib.Reader(s, s.as(s.account))
	require.Len(s, s.pull(reader, s.queue(), 0, 1).Deliveries, 1)
	require.NoError(s, s.sdk.DeleteAccount(s.Context(), "broker-a", s.account.AccessKey))
	_, err = p.Try(driver.Sync, s.message("", "revoked"))
	require.ErrorContains(s, err, "authentication failed")
	_, err = reader.Pull(s.queue(), 0, 1)
	require.ErrorContains(s, err, "authentication failed")
}

func mqadminSigns(s guarded) {
	shell := func(keys acl.Credentials) tool {
		return tool{s.scene, s.lib.Release.Shell(s, s.nameServers, "accessKey: "+keys.AccessKey, fmt.Sprintf("secretKey: %q", string(keys.SecretKey))), s.sdk}
	}
	m := shell(rootKeys)
	eventually(s, pollPatience, func() error { // a JVM's first request loads so many classes that it can time out
		output := m.run("clusterList")
		return unless(strings.Contains(output, "broker-a"), "%s", output)
	})
	m.expect("updateTopic -c DefaultCluster -t $T -r 3 -w 3", "success")
	m.expect("sendMessage -t $T -p hello -k key", "SEND_OK")
	m.expect("queryMsgByKey -t $T -k key", `^[0-9A-F]{32,}`)
	m.expect("getBrokerConfig -c DefaultCluster", `aclEnable\s+=\s+true`)
	m.expect("deleteTopic -c DefaultCluster -t $T", "success")
	_, err := s.sdk.Topic(s.Context(), s.topic)
	require.ErrorIs(s, err, client.ErrTopicNotFound)
}

func TestStockBrokerRegistersWithAnAdminsKeys(t *testing.T) {
	t.Parallel()
	c, sdk := startGuarded(t)
	keys := fmt.Sprintf(`innerClientAuthenticationCredentials={"accessKey":%q,"secretKey":%q}`, rootKeys.AccessKey, string(rootKeys.SecretKey))
	awaitSpareCPU()
	rocketmq.V5.NewBroker(t, logDir(t, "stock"), "stock", keys,
		"authenticationMetadataProvider=org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider",
	).Start(t, c.NameServers())
	eventually(t, pollPatience, func() error {
		brokers, err := sdk.Brokers(t.Context())
		return errors.Join(err, unless(len(brokers) == 2, "the routes have %v", brokers))
	})
}
