package namesrv

import (
	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// rules is the role that each request needs. One without an entry is refused to everybody.
var rules = map[remoting.Code]acl.Role{
	remoting.GetStatus:      acl.User,
	remoting.GetRoute:       acl.User,
	remoting.GetClusterInfo: acl.User,

	remoting.GetAllTopics:       acl.Monitor,
	remoting.GetTopicsByCluster: acl.Monitor,
	remoting.GetSystemTopics:    acl.Monitor,
	remoting.GetKVConfig:        acl.Monitor,

	// Whoever registers a broker is sent other accounts' messages.
	remoting.RegisterBroker:       acl.Admin,
	remoting.UnregisterBroker:     acl.Admin,
	remoting.QueryDataVersion:     acl.Admin,
	remoting.BrokerHeartbeat:      acl.Admin,
	remoting.DeleteTopicInNamesrv: acl.Admin,
	remoting.WipeWritePerm:        acl.Admin,
	remoting.AddWritePerm:         acl.Admin,
	remoting.PutKVConfig:          acl.Admin,
	remoting.DeleteKVConfig:       acl.Admin,
}

// authorize says whether the caller whose token a request bears may make it.
func (s *Server) authorize(request *remoting.Command) error {
	if request.Code == remoting.EndSession { // no client can send it
		return nil
	}
	who, err := s.opts.Gate.Caller(request.Token)
	if role, ruled := rules[request.Code]; !ruled {
		err = message.Errorf(message.Forbidden, "no rule allows request code %d", request.Code)
	} else if err == nil {
		err = who.Needs(role)
	}
	return s.opts.Gate.Refuse(err)
}
