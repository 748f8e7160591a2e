package broker

import "github.com/keelmq/keelmq/remoting"

func (s *session) status(*remoting.Command) (*remoting.Command, error) {
	return remoting.JSONReply(s.Status()), nil
}

func (s *session) transferLeader(request *remoting.Command) (*remoting.Command, error) {
	name, err := s.lead.Transfer(request.Fields.Get("to"))
	return remoting.OK(remoting.Text("leader", name)), err
}
