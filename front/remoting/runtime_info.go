package remotingfront

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/traffic"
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
func (s *session) brokerConfig(who access.Principal, _ *remoting.Command) (*remoting.Command, error) {
	runtime, err := s.subjects.Monitoring.Runtime(who)
	if err != nil {
		return nil, err
	}
	o := &s.front.opts
	host, port, _ := net.SplitHostPort(s.front.site.Advertise) // the node has checked it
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
	put("namesrvAddr", strings.Join(s.front.site.Namesrv, ";"))
	put("brokerRole", "SYNC_MASTER")
	put("flushDiskType", "SYNC_FLUSH")
	put("dLegerSelfId", s.front.group.Name())
	put("storePathRootDir", s.front.site.DataDir)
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
	put("aclEnable", s.front.gate.HasAccounts() && !s.front.gate.AllowAnonymous)
	return remoting.OK(remoting.Text("version", string(remoting.Marshal(remoting.DataVersion{Timestamp: runtime.Traffic.Started.UnixMilli()})))).WithBody(body), nil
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

func (s *session) runtimeInfo(who access.Principal, _ *remoting.Command) (*remoting.Command, error) {
	runtime, err := s.subjects.Monitoring.Runtime(who)
	if err != nil {
		return nil, err
	}
	total, free, err := store.DiskSize(s.front.site.DataDir)
	if err != nil {
		return nil, err
	}
	table, t := map[string]string{}, runtime.Traffic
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
	put(t.Started.UnixMilli(), "bootTimestamp")
	put(time.Since(t.Started).Round(time.Second), "runtime")

	put(rates(messagesOf, t.In), "putTps")
	put(rates(messagesOf, t.Out), "getTransferedTps", "getTransferredTps")
	put(rates(requestsOf, t.Out), "getFoundTps")
	put(rates(requestsOf, t.EmptyPulls), "getMissTps")
	put(rates(requestsOf, t.Out, t.EmptyPulls), "getTotalTps")
	in := t.In.Total()
	put(in.Messages, "putMessageTimesTotal", "msgPutTotalTodayNow")
	put(in.Bytes, "putMessageSizeTotal")
	put(decimal(float64(in.Bytes)/float64(max(in.Messages, 1))), "putMessageAverageSize")
	put(t.Out.Total().Messages, "msgGetTotalTodayNow")
	put(runtime.Yesterday.In, "msgPutTotalYesterdayMorning")
	put(runtime.Yesterday.Out, "msgGetTotalYesterdayMorning")
	put(runtime.Today.In, "msgPutTotalTodayMorning")
	put(runtime.Today.Out, "msgGetTotalTodayMorning")
	var delayed []*traffic.Flow
	for key, f := range t.All {
		if key.Kind == traffic.Delayed {
			delayed = append(delayed, f)
		}
	}
	put(decimal(traffic.Rate(traffic.OneMinute, delayed...)), "timerEnqueueTps")

	put(runtime.EndPosition, "commitLogMaxOffset")
	put(runtime.FirstPosition, "commitLogMinOffset")
	put(runtime.Oldest, "earliestMessageTimeStamp")
	put(runtime.Timers, "timerCongestNum")
	put(int64(runtime.Overdue.Seconds()), "timerReadBehind")
	put(decimal(1-float64(free)/float64(max(total, 1))), "commitLogDiskRatio", "consumeQueueDiskRatio")
	put(fmt.Sprintf("Total : %s, Free : %s.", humanize.IBytes(uint64(total)), humanize.IBytes(uint64(free))), "commitLogDirCapacity")
	return remoting.JSONReply(struct {
		Table map[string]string `json:"table"`
	}{table}), nil
}

func decimal(value float64) string { return strconv.FormatFloat(value, 'f', 4, 64) }

// figure picks one number from a tally.
type figure func(traffic.Tally) int64

func messagesOf(t traffic.Tally) int64 { return t.Messages }
func bytesOf(t traffic.Tally) int64    { return t.Bytes }
func requestsOf(t traffic.Tally) int64 { return t.Requests }

// rates returns a figure a second over 10, 60 and 600 seconds.
func rates(of figure, flows ...*traffic.Flow) string {
	var all []string
	for _, w := range []traffic.Window{traffic.TenSeconds, traffic.OneMinute, traffic.TenMinutes} {
		all = append(all, decimal(statsOver(w, of, flows).Rate))
	}
	return strings.Join(all, " ")
}

type statsItem struct {
	Sum        int64   `json:"sum"`
	Rate       float64 `json:"tps"`
	PerRequest float64 `json:"avgpt"`
}

func statsOver(w traffic.Window, of figure, flows []*traffic.Flow) (item statsItem) {
	var total traffic.Tally
	for _, f := range flows {
		flowed, seconds := f.During(w)
		total, item.Rate = total.Plus(flowed), item.Rate+float64(of(flowed))/seconds
	}
	item.Sum, item.PerRequest = of(total), float64(of(total))/float64(max(total.Requests, 1))
	return item
}

func (s *session) statsData(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	runtime, err := s.subjects.Monitoring.Runtime(who)
	if err != nil {
		return nil, err
	}
	h, t := remoting.DecodeStatsData(request), runtime.Traffic
	sources := map[string][]*traffic.Flow{"TOPIC_PUT": t.Into(h.Topic), "GROUP_GET": t.OutOf(h.Topic, h.Group), "BROKER_PUT": {t.In}, "BROKER_GET": {t.Out}}
	of := messagesOf
	source, sized := strings.CutSuffix(h.Name, "_SIZE")
	if sized {
		of = bytesOf
	}
	flows, known := sources[strings.TrimSuffix(source, "_NUMS")]
	if !known {
		return nil, message.Errorf(message.Failed, "there are no statistics %.60q, only those of %s", h.Name, strings.Join(slices.Sorted(maps.Keys(sources)), ", "))
	}
	return remoting.JSONReply(struct {
		Minute statsItem `json:"statsMinute"`
		Hour   statsItem `json:"statsHour"`
		Day    statsItem `json:"statsDay"`
	}{statsOver(traffic.OneMinute, of, flows), statsOver(traffic.OneHour, of, flows), statsOver(traffic.OneDay, of, flows)}), nil
}
