package broker

import "github.com/keelmq/keelmq/remoting"

var clusterHandlers = map[remoting.Code]handler{
	remoting.GetStatus:      {serve: (*session).status, repeatable: true},
	remoting.TransferLeader: {serve: (*session).transferLeader},
}

func (s *session) status(*remoting.Command) (*remoting.Command, error) {
	return remoting.JSONReply(s.Status()), nil
}

func (s *session) transferLeader(request *remoting.Command) (*remoting.Command, error) {
	name, err := s.lead.Transfer(request.Fields.Get("to"))
	return remoting.OK(remoting.Text("leader", name)), err
}
