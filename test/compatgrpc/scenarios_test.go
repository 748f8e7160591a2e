package compatgrpc

import (
	"cmp"
	"os"
	"testing"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/test/driver"
)

// scenario gets a topic, and a group that retries a failed message twice, each time after a second.
type scenario struct {
	name string
	run  func(scene)
	// messageType is the topic's, and NORMAL if empty. The group of a FIFO topic is orderly.
	messageType string
}

const maxAttempts = 3

// grpcScenarios run with each gRPC library.
var grpcScenarios = []scenario{
	{name: "push", run: pushed},
	{name: "simple", run: received},
	{name: "tags", run: byTags},
	{name: "sql", run: bySQL},
	{name: "invisible", run: invisibleTime},
	{name: "retries", run: retries},
	{name: "fifo", run: inOrder, messageType: "FIFO"},
	{name: "fifoRetries", run: retriesInOrder, messageType: "FIFO"},
	{name: "delayAndRecall", run: delayAndRecall, messageType: "DELAY"},
	{name: "transactions", run: transactions, messageType: "TRANSACTION"},
	{name: "fromRemoting", run: sentByRemoting},
	{name: "toRemoting", run: readByRemoting},
}

// popScenarios run with the Java remoting library.
var popScenarios = []scenario{
	{name: "retry", run: popRetry},
	{name: "tags", run: popByTags},
	{name: "sql", run: popBySQL},
	{name: "crowd", run: popCrowd},
}

// proxyDifferences has the scenarios that RocketMQ's proxy fails, and why. docs/compatibility.md states each.
// They are skipped unless the variable COMPAT_DIFFERENCES is set.
var proxyDifferences = map[string]string{
	"golang_fifoRetries": "Go goes on with its batch after a failure, and the proxy puts a whole message group in one",
	"node_fifoRetries":   "the proxy sends the retry delays as a list, which Node ignores, so it never retries",
	"node_fromRemoting":  "the proxy labels a zlib body as gzip, which Node cannot read",
}

func TestKeelmq(t *testing.T) { runScenarios(t, startKeelmq(t), nil) }

func TestProxy(t *testing.T) {
	if testing.Short() {
		t.Skip("it checks the scenarios, and runs no code of keelmq's")
	}
	runScenarios(t, startProxy(t), proxyDifferences)
}

func runScenarios(t *testing.T, s *server, differences map[string]string) {
	run := func(f driver.Flavor, prefix string, c scenario) {
		name := prefix + "_" + c.name
		t.Run(name, func(t *testing.T) {
			if reason, differs := differences[name]; differs && os.Getenv("COMPAT_DIFFERENCES") == "" {
				t.Skip(reason)
			}
			lib := use(t, f)
			s.createTopic(t, name, cmp.Or(c.messageType, "NORMAL"))
			group := remoting.DefaultGroupConfig(name)
			group.Orderly, group.RetryMaxTimes = c.messageType == "FIFO", maxAttempts-1
			group.RetryPolicy = &message.RetryPolicy{Type: "CUSTOMIZED", List: &message.RetryList{Next: []int64{1000, 1000}}}
			s.createGroup(t, group)
			t.Parallel()
			c.run(scene{T: t, server: s, lib: lib, name: name})
		})
	}
	for _, f := range driver.OverGRPC {
		for _, c := range grpcScenarios {
			run(f, f.Name, c)
		}
	}
	for _, c := range popScenarios {
		run(driver.Java55, "pop", c)
	}
}
