package remotingfront

import (
	"errors"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

// backupPart bounds a reply. Only a checkpoint or a single entry can need several.
const backupPart = 2 << 20

func (s *session) logRange(*remoting.Command) (*remoting.Command, error) {
	log := s.replica.Log()
	// In this order, the range holds the command that made First the first.
	first := log.First()
	var last store.Entry
	err := log.ReadWhole(func() (err error) {
		last, err = log.Entry(s.replica.Applied())
		return err
	})
	if err != nil {
		return nil, err
	}
	return remoting.JSONReply(remoting.LogRange{
		Group: s.group.GroupID(), Cluster: s.opts.ClusterName, BrokerName: s.opts.BrokerName,
		First: first, Last: last.Index, End: last.End(),
	}), nil
}

func inParts(load func(s *session, index uint64) ([]byte, error)) serveFunc {
	return func(s *session, request *remoting.Command) (*remoting.Command, error) {
		header := request.Reader()
		group, index, skip := header.Text("group"), header.Int64("index"), header.Int64Or("skip", 0)
		switch {
		case header.Err != nil:
			return nil, header.Err
		case index < 1 || skip < 0:
			return nil, message.Errorf(message.Invalid, "index must be at least 1, and skip at least 0")
		case group != s.group.GroupID():
			return nil, message.Errorf(message.Forbidden, "this is not the group whose log was asked for")
		case uint64(index) > s.replica.Applied():
			return nil, message.Errorf(message.Unavailable, "entry %d is not committed here yet", index)
		}
		var whole []byte
		err := s.replica.Log().ReadWhole(func() (err error) {
			whole, err = load(s, uint64(index))
			return err
		})
		if errors.Is(err, store.ErrNotFound) {
			return nil, message.Errorf(message.NotFound, "retention has taken entry %d", index)
		}
		part := whole[min(skip, int64(len(whole))):]
		return remoting.OK(remoting.Number("size", len(whole))).WithBody(part[:min(len(part), backupPart)]), err
	}
}

func (s *session) committedEntries(index uint64) ([]byte, error) {
	// Read first: an entry that is not committed yet may be replaced meanwhile.
	committed := s.replica.Applied()
	entries, err := s.replica.Log().Entries(index, backupPart/2)
	if err != nil {
		return nil, err
	}
	return store.EncodeEntries(entries[:min(uint64(len(entries)), committed-index+1)])
}

// checkpointFile serves only the base, which is what a copy starts from.
func (s *session) checkpointFile(index uint64) ([]byte, error) {
	if index == 1 || index != s.replica.Log().First() {
		return nil, store.ErrNotFound
	}
	_, file, err := s.replica.Log().Checkpoint(index)
	return file, err
}
