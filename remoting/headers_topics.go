package remoting

import (
	"cmp"
	"strconv"

	"github.com/keelmq/keelmq/message"
)

// UpdateTopicHeader is the header of UpdateTopic.
type UpdateTopicHeader struct {
	Topic                                  string
	ReadQueues, WriteQueues, Perm, SysFlag int32
	Order                                  bool
	// FilterType is empty for SINGLE_TAG.
	FilterType string
	// Attributes is changes such as "+name=value,-name".
	Attributes string
}

// Fields encodes the header.
func (h UpdateTopicHeader) Fields() Fields {
	return withoutEmpty(Text("topic", h.Topic), Text("defaultTopic", message.TemplateTopic),
		Number("readQueueNums", h.ReadQueues), Number("writeQueueNums", h.WriteQueues), Number("perm", h.Perm),
		Text("topicFilterType", cmp.Or(h.FilterType, "SINGLE_TAG")), Number("topicSysFlag", h.SysFlag),
		Text("order", strconv.FormatBool(h.Order)), Text("attributes", h.Attributes))
}

// DecodeUpdateTopic reads an UpdateTopicHeader.
func DecodeUpdateTopic(c *Command) (UpdateTopicHeader, error) {
	r := c.Reader()
	h := UpdateTopicHeader{
		Topic: r.Text("topic"), ReadQueues: r.Int32("readQueueNums"), WriteQueues: r.Int32("writeQueueNums"),
		Perm: r.Int32("perm"), SysFlag: r.Int32Or("topicSysFlag", 0), Order: c.Fields.Get("order") == "true",
		FilterType: c.Fields.Get("topicFilterType"), Attributes: c.Fields.Get("attributes"),
	}
	return h, r.Err
}
