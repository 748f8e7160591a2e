package remotingfront

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

// Site is where a broker runs. It only reports this to tools.
type Site struct {
	DataDir, Advertise string
	Namesrv            []string
}

// brokerConfig gives the leader's settings under RocketMQ's names.
func (s *session) brokerConfig(*remoting.Command) (*remoting.Command, error) {
	o := &s.opts
	host, port, _ := net.SplitHostPort(s.site.Advertise) // the node has checked it
	levels := make([]string, len(o.DelayLevels))
	for i, level := range o.DelayLevels {
		levels[i] = fmt.Sprint(level.Seconds(), "s")
	}
	var body []byte
	put := func(key string, value any) { // in Java's properties format, which only these two characters upset
		body = fmt.Appendf(body, "%s=%s\n", key, strings.NewReplacer(`\`, `\\`, "\n", `\n`).Replace(fmt.Sprint(value)))
	}
	put("brokerClusterName", o.ClusterName)
	put("brokerName", o.BrokerName)
	put("brokerId", remoting.MasterID)
	put("brokerIP1", host)
	put("listenPort", port)
	put("namesrvAddr", strings.Join(s.site.Namesrv, ";"))
	put("brokerRole", "SYNC_MASTER")
	put("flushDiskType", "SYNC_FLUSH")
	put("dLegerSelfId", s.group.Name())
	put("storePathRootDir", s.site.DataDir)
	put("mappedFileSizeCommitLog", o.SegmentSize)
	put("fileReservedTime", int64(o.Retention.Hours()))
	put("maxMessageSize", o.MaxMessageSize)
	put("messageDelayLevel", strings.Join(levels, " "))
	put("autoCreateTopicEnable", o.AutoCreateTopics)
	put("autoCreateSubscriptionGroup", o.AutoCreateGroups)
	put("transactionTimeOut", o.TransactionTimeout.Milliseconds())
	put("transactionCheckInterval", o.TransactionCheckInterval.Milliseconds())
	put("transactionCheckMax", o.TransactionCheckMax)
	put("enablePropertyFilter", true)
	put("traceTopicEnable", true)
	put("aclEnable", s.gate.HasAccounts() && !s.gate.AllowAnonymous)
	return remoting.OK(remoting.Text("version", string(remoting.Marshal(remoting.DataVersion{Timestamp: s.traffic.started.UnixMilli()})))).WithBody(body), nil
}

// absentParts are keys about parts of RocketMQ that keelmq does without, so that
// nothing ever waits in them. Its exporter fails if one is missing.
var absentParts = []string{
	"sendThreadPoolQueueSize", "sendThreadPoolQueueCapacity", "sendThreadPoolQueueHeadWaitTimeMills",
	"pullThreadPoolQueueSize", "pullThreadPoolQueueCapacity", "pullThreadPoolQueueHeadWaitTimeMills",
	"queryThreadPoolQueueSize", "queryThreadPoolQueueCapacity", "queryThreadPoolQueueHeadWaitTimeMills",
	"pageCacheLockTimeMills", "dispatchBehindBytes", "dispatchMaxBuffer", "remainTransientStoreBufferNumbs",
	"startAcceptSendRequestTimeStamp", "timerOffsetBehind",
}

// unmeasured are keys that tools insist on, and that are given as -1.
var unmeasured = []string{"putMessageEntireTimeMax", "getMessageEntireTimeMax", "timerDequeueTps"}

func (s *session) runtimeInfo(*remoting.Command) (*remoting.Command, error) {
	total, free, err := store.DiskSize(s.site.DataDir)
	if err != nil {
		return nil, err
	}
	table, t := map[string]string{}, s.traffic
	put := func(value any, keys ...string) {
		for _, key := range keys {
			table[key] = fmt.Sprint(value)
		}
	}
	put(0, absentParts...)
	put(-1, unmeasured...)
	put("null", "putMessageDistributeTime")
	put("0 B", "remainHowManyDataToFlush") // of what was acknowledged
	put(true, "brokerActive")
	put(remoting.Version, "brokerVersion")
	put("V4_9_8", "brokerVersionDesc")
	put(t.started.UnixMilli(), "bootTimestamp")
	put(time.Since(t.started).Round(time.Second), "runtime")

	messages := func(t tally) int64 { return t.messages }
	requests := func(t tally) int64 { return t.requests }
	put(rates(messages, t.in), "putTps")
	put(rates(messages, t.out), "getTransferedTps", "getTransferredTps")
	put(rates(requests, t.out), "getFoundTps")
	put(rates(requests, t.misses), "getMissTps")
	put(rates(requests, t.out, t.misses), "getTotalTps")
	in := t.in.tally(time.Now())
	put(in.messages, "putMessageTimesTotal", "msgPutTotalTodayNow")
	put(in.bytes, "putMessageSizeTotal")
	put(decimal(float64(in.bytes)/float64(max(in.messages, 1))), "putMessageAverageSize")
	put(t.out.messages.Load(), "msgGetTotalTodayNow")
	s.charts.mu.Lock()
	for i, day := range []string{"YesterdayMorning", "TodayMorning"} {
		put(s.charts.mornings[i].in, "msgPutTotal"+day)
		put(s.charts.mornings[i].out, "msgGetTotal"+day)
	}
	s.charts.mu.Unlock()
	var delayed []*flow
	for key, f := range t.all {
		if key.kind == kindDelay {
			delayed = append(delayed, f)
		}
	}
	put(decimal(rateOf(delayed)), "timerEnqueueTps")

	last := s.replica.Log().Last()
	put(last.End(), "commitLogMaxOffset")
	s.replica.View(func(state *fsm.State) {
		put(state.SegmentAfter(-1).Position, "commitLogMinOffset")
		earliest := state.Open.Oldest
		for _, segment := range slices.Backward(state.Sealed) {
			earliest = cmp.Or(segment.Oldest, earliest)
		}
		put(cmp.Or(earliest, s.now()), "earliestMessageTimeStamp")
		put(state.Pending.Total().Timers, "timerCongestNum")
		put(int64(s.overdue(state).Seconds()), "timerReadBehind")
	})
	put(decimal(1-float64(free)/float64(max(total, 1))), "commitLogDiskRatio", "consumeQueueDiskRatio")
	put(fmt.Sprintf("Total : %s, Free : %s.", humanize.IBytes(uint64(total)), humanize.IBytes(uint64(free))), "commitLogDirCapacity")
	return remoting.JSONReply(struct {
		Table map[string]string `json:"table"`
	}{table}), nil
}

// overdue returns how long the most urgent timer has been due.
func (b *Broker) overdue(s *fsm.State) time.Duration {
	now := b.now()
	return time.Duration(max(now-cmp.Or(s.Pending.NextDue(), now), 0)) * time.Millisecond
}

func decimal(value float64) string { return strconv.FormatFloat(value, 'f', 4, 64) }

// rates returns a figure a second over 10, 60 and 600 seconds.
func rates(figure func(tally) int64, flows ...*flow) string {
	var all []string
	for _, w := range []window{tenSeconds, oneMinute, tenMinutes} {
		all = append(all, decimal(statsOver(w, figure, flows).Rate))
	}
	return strings.Join(all, " ")
}

type statsItem struct {
	Sum        int64   `json:"sum"`
	Rate       float64 `json:"tps"`
	PerRequest float64 `json:"avgpt"`
}

func statsOver(w window, figure func(tally) int64, flows []*flow) (item statsItem) {
	var total tally
	for _, f := range flows {
		flowed, seconds := f.during(w)
		total, item.Rate = total.plus(flowed), item.Rate+float64(figure(flowed))/seconds
	}
	item.Sum, item.PerRequest = figure(total), float64(figure(total))/float64(max(total.requests, 1))
	return item
}

func (s *session) statsData(request *remoting.Command) (*remoting.Command, error) {
	name, key := request.Fields.Get("statsName"), request.Fields.Get("statsKey")
	topic, group, _ := strings.Cut(key, "@")
	sources := map[string][]*flow{
		"TOPIC_PUT": s.traffic.into(topic), "GROUP_GET": s.traffic.outOf(topic, group), "BROKER_PUT": {s.traffic.in}, "BROKER_GET": {s.traffic.out},
	}
	figure := func(t tally) int64 { return t.messages }
	source, sized := strings.CutSuffix(name, "_SIZE")
	if sized {
		figure = func(t tally) int64 { return t.bytes }
	}
	flows, known := sources[strings.TrimSuffix(source, "_NUMS")]
	if !known {
		return nil, message.Errorf(message.Failed, "there are no statistics %.60q, only those of %s", name, strings.Join(slices.Sorted(maps.Keys(sources)), ", "))
	}
	return remoting.JSONReply(struct {
		Minute statsItem `json:"statsMinute"`
		Hour   statsItem `json:"statsHour"`
		Day    statsItem `json:"statsDay"`
	}{statsOver(oneMinute, figure, flows), statsOver(oneHour, figure, flows), statsOver(oneDay, figure, flows)}), nil
}
