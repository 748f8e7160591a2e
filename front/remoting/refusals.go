package remotingfront

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// In each refusalWindow, one line is logged once, and a connection, a host and the
// node each have a limit. A line that one limit drops does not count against the
// wider ones, so a noisy client cannot use up the lines of the others.
const (
	refusalWindow = time.Minute
	linesPerConn  = 10
	linesPerHost  = 200
	linesPerNode  = 5000
)

// otherRequest labels the requests that have no row in readings.
const otherRequest = "other"

var causeLabels = map[causes]string{noLeader: "no_leader", busy: "busy", refused: "refused"}

// refusals tells the operator of the failed requests that no application hears of.
type refusals struct {
	logger hclog.Logger
	count  *prometheus.CounterVec

	mu     sync.Mutex
	since  time.Time
	logged map[refusalLine]bool
	byConn map[netip.AddrPort]int
	byHost map[netip.Addr]int
}

// refusalLine is what makes two lines the same. It has no port, since a refused client may reconnect at once.
type refusalLine struct {
	host                            netip.Addr
	clientID, request, group, topic string
	cause                           causes
}

// refusedClient is who made a request. The ID is empty before its first heartbeat.
type refusedClient struct {
	addr netip.AddrPort
	id   string
}

func newRefusals(logger hclog.Logger) *refusals {
	r := &refusals{logger: logger, count: prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "keelmq_swallowed_refusals_total", Help: "Failed requests of which the client may not tell its application.",
	}, []string{"request", "cause"})}
	for _, cause := range causeLabels {
		r.count.WithLabelValues(otherRequest, cause)
		for _, row := range readings {
			r.count.WithLabelValues(row.name, cause)
		}
	}
	return r
}

// note reports a failed request, which may be malformed or unsigned.
func (r *refusals) note(request *remoting.Command, client refusedClient, cause causes, reason string) {
	line := refusalLine{request: cmp.Or(readings[request.Code].name, otherRequest), cause: cause}
	line.clientID, line.group, line.topic = namesIn(request)
	r.report(line, client, reason)
}

// noteInPassing reports the refusal of a part of a request that otherwise succeeds.
func (s *session) noteInPassing(part remoting.Code, group, topic string, err error) {
	reply := remoting.ErrorReply(err)
	client := refusedClient{s.caller.Addr(), s.conn.ClientID(group)}
	cause := causeOf(relay.Failure{Reply: reply, Stage: relay.ByLeader})
	s.front.refusals.report(refusalLine{request: readings[part].name, group: group, topic: topic, cause: cause}, client, reply.Remark)
}

func (r *refusals) report(line refusalLine, client refusedClient, reason string) {
	r.count.WithLabelValues(line.request, causeLabels[line.cause]).Inc()
	line.host, line.clientID = client.addr.Addr(), loggable(cmp.Or(line.clientID, client.id))
	line.group, line.topic = loggable(line.group), loggable(line.topic)
	if r.admit(line, client.addr) {
		r.logger.Warn("a request failed, and its client may not report that", "request", line.request,
			"client", line.clientID, "address", client.addr.String(), "group", line.group, "topic", line.topic, "because", loggable(reason))
	}
}

// admit reports whether a line is within all limits, and if so counts it.
func (r *refusals) admit(line refusalLine, conn netip.AddrPort) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) > refusalWindow {
		r.since, r.logged, r.byConn, r.byHost = time.Now(), map[refusalLine]bool{}, map[netip.AddrPort]int{}, map[netip.Addr]int{}
	}
	if r.logged[line] || r.byConn[conn] >= linesPerConn || r.byHost[line.host] >= linesPerHost || len(r.logged) >= linesPerNode {
		return false
	}
	r.logged[line] = true
	r.byConn[conn]++
	r.byHost[line.host]++
	return true
}

// loggable returns a short copy of a client's text, on one line.
func loggable(text string) string {
	if message.IsText(text) {
		return fmt.Sprintf("%.400s", text)
	}
	return fmt.Sprintf("%.400q", text)
}

// namesIn returns what a request is about, as far as that can be read.
func namesIn(request *remoting.Command) (clientID, group, topic string) {
	fields := request.Fields
	switch request.Code {
	case remoting.Heartbeat:
		beat := textsIn(request.Body)
		groups := strings.Join(beat["consumerDataSet.groupName"], ",")
		return cmp.Or(beat["clientID"]...), cmp.Or(groups, cmp.Or(beat["producerDataSet.groupName"]...)), ""
	case remoting.LockQueues, remoting.UnlockQueues:
		body := textsIn(request.Body)
		return cmp.Or(body["clientId"]...), cmp.Or(body["consumerGroup"]...), cmp.Or(body["mqSet.topic"]...)
	}
	sender, sentTo := remoting.SendNames(request)
	group = cmp.Or(fields.Get("consumerGroup"), fields.Get("group"), fields.Get("producerGroup"), sender)
	return fields.Get("clientID"), group, cmp.Or(fields.Get("topic"), sentTo, fields.Get("originTopic"))
}
