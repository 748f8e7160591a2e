package remoting

import (
	"strconv"
	"strings"
)

// Headers of the requests that watch and manage a broker group, and of their replies.

// StatsTopicHeader is the header of GetTopicStats and GetGroupsOfTopic.
type StatsTopicHeader struct{ Topic string }

// Fields encodes the header.
func (h StatsTopicHeader) Fields() Fields { return Fields{Text("topic", h.Topic)} }

// DecodeStatsTopic reads a StatsTopicHeader.
func DecodeStatsTopic(c *Command) StatsTopicHeader { return StatsTopicHeader{c.Fields.Get("topic")} }

// StatsGroupHeader is the header of GetTopicsOfGroup, and with a Topic of GetConsumeTimeSpan.
type StatsGroupHeader struct{ Group, Topic string }

// DecodeStatsGroup reads a StatsGroupHeader.
func DecodeStatsGroup(c *Command) StatsGroupHeader {
	return StatsGroupHeader{Group: c.Fields.Get("group"), Topic: c.Fields.Get("topic")}
}

// DescribeGroupHeader is the header of DescribeGroup.
type DescribeGroupHeader struct {
	Group string
	// DeadLettersOnly asks for just the DeadLetterQueues.
	DeadLettersOnly bool
}

// Fields encodes the header.
func (h DescribeGroupHeader) Fields() Fields {
	return Fields{Text("group", h.Group), Text("deadLettersOnly", strconv.FormatBool(h.DeadLettersOnly))}
}

// DecodeDescribeGroup reads a DescribeGroupHeader.
func DecodeDescribeGroup(c *Command) DescribeGroupHeader {
	return DescribeGroupHeader{Group: c.Fields.Get("group"), DeadLettersOnly: c.Fields.Get("deadLettersOnly") == "true"}
}

// ConsumeStatsHeader is the header of GetConsumeStats.
type ConsumeStatsHeader struct {
	Group string
	// Topics, if empty, is all of the group's.
	Topics []string
	// OnlyQueue, unless it is negative, leaves out all other queues but the first. It is keelmq's own.
	OnlyQueue int32
	// About, if set, is the offset of a message in OnlyQueue whose state is wanted. It is keelmq's own too.
	About *int64
}

// Fields encodes the header. RocketMQ 4 knows only the field for a single topic.
func (h ConsumeStatsHeader) Fields() Fields {
	fields := Fields{Text("consumerGroup", h.Group)}
	if len(h.Topics) == 1 {
		fields = append(fields, Text("topic", h.Topics[0]))
	} else if len(h.Topics) > 1 {
		fields = append(fields, Text("topicList", strings.Join(h.Topics, ";")))
	}
	if h.OnlyQueue >= 0 {
		fields = append(fields, Number("onlyQueueId", h.OnlyQueue))
	}
	if h.About != nil {
		fields = append(fields, Number("aboutOffset", *h.About))
	}
	return fields
}

// DecodeConsumeStats reads a ConsumeStatsHeader.
func DecodeConsumeStats(c *Command) (ConsumeStatsHeader, error) {
	r := c.Reader()
	topics := strings.FieldsFunc(c.Fields.Get("topic")+";"+c.Fields.Get("topicList"), func(r rune) bool { return r == ';' })
	h := ConsumeStatsHeader{Group: c.Fields.Get("consumerGroup"), Topics: topics, OnlyQueue: r.Int32Or("onlyQueueId", -1)}
	if about := r.Int64Or("aboutOffset", -1); about >= 0 {
		h.About = &about
	}
	return h, r.Err
}

// StatsDataHeader is the header of GetStatsData.
type StatsDataHeader struct{ Name, Topic, Group string }

// DecodeStatsData reads a StatsDataHeader.
func DecodeStatsData(c *Command) StatsDataHeader {
	topic, group, _ := strings.Cut(c.Fields.Get("statsKey"), "@")
	return StatsDataHeader{Name: c.Fields.Get("statsName"), Topic: topic, Group: group}
}

// TransferHeader is the header of TransferLeader. An empty To leaves the choice to the leader.
type TransferHeader struct{ To string }

// Fields encodes the header.
func (h TransferHeader) Fields() Fields { return Fields{Text("to", h.To)} }

// DecodeTransfer reads a TransferHeader.
func DecodeTransfer(c *Command) TransferHeader { return TransferHeader{c.Fields.Get("to")} }

// TransferReply is the header of its reply.
type TransferReply struct{ Leader string }

// Fields encodes the header.
func (h TransferReply) Fields() Fields { return Fields{Text("leader", h.Leader)} }

// DecodeTransferReply reads a TransferReply.
func DecodeTransferReply(c *Command) TransferReply { return TransferReply{c.Fields.Get("leader")} }

// AddMemberHeader is the header of AddMember.
type AddMemberHeader struct {
	Name, Addr string
	// Observer is a member that is never to vote.
	Observer bool
}

// Fields encodes the header.
func (h AddMemberHeader) Fields() Fields {
	return Fields{Text("name", h.Name), Text("addr", h.Addr), Text("observer", strconv.FormatBool(h.Observer))}
}

// DecodeAddMember reads an AddMemberHeader.
func DecodeAddMember(c *Command) (AddMemberHeader, error) {
	r := c.Reader()
	h := AddMemberHeader{Name: r.Text("name"), Addr: r.Text("addr"), Observer: c.Fields.Get("observer") == "true"}
	return h, r.Err
}

// NameHeader is the header of RemoveMember and DeleteAccount.
type NameHeader struct{ Name string }

// Fields encodes the header.
func (h NameHeader) Fields() Fields { return Fields{Text("name", h.Name)} }

// DecodeName reads a NameHeader.
func DecodeName(c *Command) NameHeader { return NameHeader{c.Fields.Get("name")} }

// ReadLogHeader is the header of ReadLog and ReadCheckpoint.
type ReadLogHeader struct {
	// Group must be the LogRange's.
	Group string
	// Index is the first entry, and Skip how many bytes of the answer to leave out.
	Index, Skip int64
}

// Fields encodes the header.
func (h ReadLogHeader) Fields() Fields {
	return Fields{Text("group", h.Group), Number("index", h.Index), Number("skip", h.Skip)}
}

// DecodeReadLog reads a ReadLogHeader.
func DecodeReadLog(c *Command) (ReadLogHeader, error) {
	r := c.Reader()
	h := ReadLogHeader{Group: r.Text("group"), Index: r.Int64("index"), Skip: r.Int64Or("skip", 0)}
	return h, r.Err
}

// ReadLogReply is the header of their replies, whose body is a part of an answer of Size bytes.
type ReadLogReply struct{ Size int64 }

// Fields encodes the header.
func (h ReadLogReply) Fields() Fields { return Fields{Number("size", h.Size)} }

// DecodeReadLogReply reads a ReadLogReply.
func DecodeReadLogReply(c *Command) (ReadLogReply, error) {
	r := c.Reader()
	h := ReadLogReply{r.Int64("size")}
	return h, r.Err
}
