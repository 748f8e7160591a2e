package remotingfront

import (
	"cmp"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

func (s *session) status(*remoting.Command) (*remoting.Command, error) {
	return remoting.JSONReply(s.Status()), nil
}

func (s *session) transferLeader(request *remoting.Command) (*remoting.Command, error) {
	name, err := s.lead.Transfer(request.Fields.Get("to"))
	return remoting.OK(remoting.Text("leader", name)), err
}

func (s *session) addMember(request *remoting.Command) (*remoting.Command, error) {
	header := request.Reader()
	name, addr := header.Text("name"), header.Text("addr")
	if err := cmp.Or(header.Err, message.CheckAddr(addr)); err != nil {
		return nil, err
	}
	return nil, s.lead.AddMember(name, addr, request.Fields.Get("observer") == "true")
}

func (s *session) removeMember(request *remoting.Command) (*remoting.Command, error) {
	return nil, s.lead.RemoveMember(request.Fields.Get("name"))
}
