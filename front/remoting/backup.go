package remotingfront

import (
	"cmp"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/backup"
	"github.com/keelmq/keelmq/remoting"
)

func (s *session) logRange(who access.Principal, _ *remoting.Command) (*remoting.Command, error) {
	reader, err := s.front.core.Backup.Open(who)
	if err != nil {
		return nil, err
	}
	r, err := reader.Range()
	return remoting.JSONReply(remoting.LogRange{
		Group: r.Group, Cluster: s.front.opts.ClusterName, BrokerName: s.front.opts.BrokerName, First: r.First, Last: r.Last, End: r.End,
	}), err
}

// readPart serves ReadLog and ReadCheckpoint.
func (s *session) readPart(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	reader, err := s.front.core.Backup.Open(who)
	h, malformed := remoting.DecodeReadLog(request)
	if err := cmp.Or(err, malformed); err != nil {
		return nil, err
	}
	load := reader.Entries
	if request.Code == remoting.ReadCheckpoint {
		load = reader.Checkpoint
	}
	part, err := load(backup.Request(h))
	return remoting.OK(remoting.ReadLogReply{Size: int64(part.Size)}.Fields()...).WithBody(part.Data), err
}
