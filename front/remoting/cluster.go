package remotingfront

import (
	"cmp"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/remoting"
)

// status is for every principal.
func (s *session) status(access.Principal, *remoting.Command) (*remoting.Command, error) {
	return remoting.JSONReply(s.front.Status()), nil
}

func (s *session) transferLeader(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	manager, err := s.subjects.Cluster.Manage(who)
	if err != nil {
		return nil, err
	}
	name, err := manager.Transfer(remoting.DecodeTransfer(request).To)
	return remoting.OK(remoting.TransferReply{Leader: name}.Fields()...), err
}

func (s *session) addMember(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	manager, err := s.subjects.Cluster.Manage(who)
	h, malformed := remoting.DecodeAddMember(request)
	if err := cmp.Or(err, malformed); err != nil {
		return nil, err
	}
	return nil, manager.AddMember(h.Name, h.Addr, h.Observer)
}

func (s *session) removeMember(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	manager, err := s.subjects.Cluster.Manage(who)
	if err != nil {
		return nil, err
	}
	return nil, manager.RemoveMember(remoting.DecodeName(request).Name)
}
