package remotingfront

import (
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/front/convert"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/remoting"
)

func (f *Front) recallHandle(topic string, h fsm.Handle, uniqueKey string) string {
	return convert.RecallHandle(f.opts.BrokerName, topic, h, uniqueKey)
}

func (s *session) recall(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	header := remoting.DecodeRecall(request)
	h, err := convert.ParseRecallHandle(s.front.opts.BrokerName, header.Topic, header.Handle)
	if err != nil {
		return nil, rightsFirst(who.MaySend(header.Topic), err)
	}
	id, err := s.subjects.Timers.Recall(who, header.Topic, h)
	return remoting.OK(remoting.Text("msgId", id)), err
}
