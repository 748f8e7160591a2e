package remotingfront

import (
	"cmp"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/remoting"
)

// namespaceField is where a Java client with namespaceV2 names its namespace, in each header. It leaves its names bare.
const namespaceField = "ns"

// keepNamespacesApart refuses a request that names what belongs to another namespace.
func (s *session) keepNamespacesApart(who access.Principal, request *remoting.Command) error {
	fields := request.Fields
	namespace := fields.Get(namespaceField)
	if namespace == "" {
		return nil
	}
	group, topic := cmp.Or(fields.Get("consumerGroup"), fields.Get("group")), fields.Get("topic")
	switch request.Code {
	case remoting.SendMessage, remoting.SendMessageV2, remoting.SendBatchMessage,
		remoting.Heartbeat, remoting.PullMessage, remoting.LitePullMessage, remoting.PopMessage, remoting.UpdateConsumerOffset:
		return nil // their subjects claim the names
	case remoting.LockQueues, remoting.UnlockQueues:
		_, group, topic = namesIn(request)
	}
	return s.subjects.Namespaces.Check(who, namespace, group, topic)
}
