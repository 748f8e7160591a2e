package remotingfront

import (
	"cmp"
	"encoding/base64"
	"fmt"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// recallHandle has the shape that the Java client takes apart to find the broker.
func (f *Front) recallHandle(topic string, h fsm.Handle, uniqueKey string) string {
	return base64.URLEncoding.EncodeToString(fmt.Appendf(nil, "v1 %s %s %d+%d %s", topic, f.opts.BrokerName, h.Due, h.Position, cmp.Or(uniqueKey, "-")))
}

func (s *session) recall(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	header := remoting.DecodeRecall(request)
	var topic, brokerName string
	var h fsm.Handle
	text, err := base64.URLEncoding.DecodeString(header.Handle)
	if err == nil {
		_, err = fmt.Sscanf(string(text), "v1 %s %s %d+%d", &topic, &brokerName, &h.Due, &h.Position)
	}
	if err != nil || h.Due <= 0 || brokerName != s.front.opts.BrokerName || topic != header.Topic {
		return nil, rightsFirst(who.MaySend(header.Topic), message.Errorf(message.Invalid, "the recall handle is not one that this broker gave for this topic"))
	}
	id, err := s.subjects.Timers.Recall(who, topic, h)
	return remoting.OK(remoting.Text("msgId", id)), err
}
