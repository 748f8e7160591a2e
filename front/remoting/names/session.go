package names

import (
	"strings"

	"github.com/keelmq/keelmq/front/convert"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/namesrv"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// session serves one connection's changes during one leadership, one at a time.
type session struct {
	service *Service
	lead    *raftlog.Leadership
	caller  relay.Caller
	conn    *namesrv.Conn
}

// Session implements relay.Service.
func (s *Service) Session(lead *raftlog.Leadership, caller relay.Caller) relay.Session {
	session := &session{service: s, lead: lead, caller: caller}
	session.conn = s.Server.Connect(lead, session)
	return session
}

func (s *session) Handle(request *remoting.Command, responder relay.Responder) {
	if s.lead.Context().Err() != nil {
		responder.Bounce()
		return
	}
	reply, err := s.serve(request)
	relay.Respond(responder, reply, raftlog.Repeatable(err))
}

func (s *session) serve(request *remoting.Command) (*remoting.Command, error) {
	if request.Code == remoting.EndSession { // no client can send it
		if request.Fields.Get("closed") != "true" {
			return nil, nil
		}
		return nil, s.conn.Closed()
	}
	write := handlers[request.Code].write
	if write == nil {
		return remoting.NotSupported(request.Code), nil
	}
	who, err := s.service.principal(request)
	if err != nil {
		return nil, err
	}
	editor, err := s.conn.Edit(who)
	if err != nil {
		return nil, err
	}
	return write(editor, request)
}

func (s *session) Detach() { s.conn.Detach() }

// Close disconnects a broker that has fallen silent.
func (s *session) Close() { s.caller.Close() }

func register(editor namesrv.Editor, request *remoting.Command) (*remoting.Command, error) {
	change, err := decodeRegistration(request)
	if err != nil {
		return nil, err
	}
	master, err := editor.Register(change)
	if master.Addr == "" {
		return nil, err
	}
	return remoting.OK(remoting.MasterReply(master).Fields()...), err
}

func decodeRegistration(request *remoting.Command) (change fsm.RegisterBroker, err error) {
	h, err := remoting.DecodeRegisterBroker(request)
	switch {
	case h.BodyChecksum != 0 && h.BodyChecksum != message.Checksum(request.Body):
		return change, message.Errorf(message.Failed, "the body does not match its CRC")
	case h.Compressed:
		return change, message.Errorf(message.Failed, "compressed registration is not supported: set compressedRegister=false on the broker")
	case err != nil:
		return change, err
	}
	var body remoting.Registration
	if err := remoting.Unmarshal(request.Body, &body); err != nil {
		return change, err
	}
	for name, config := range body.Table.Topics {
		config.Mapping = body.Table.Mappings[name]
		body.Table.Topics[name] = config
	}
	return fsm.RegisterBroker{
		Cluster: h.Cluster, Name: strings.Clone(h.Broker.Name), Addr: strings.Clone(h.Broker.Addr), Topics: convert.StoredTopics(body.Table.Topics),
		Broker: fsm.Broker{ID: h.ID, HAAddr: h.HAAddr, Version: fsm.Version(body.Table.Version), FilterServers: body.FilterServers},
	}, nil
}

func unregister(editor namesrv.Editor, request *remoting.Command) (*remoting.Command, error) {
	return nil, editor.Unregister(housekeeping.BrokerKey(brokerOf(request)))
}

func heartbeat(editor namesrv.Editor, request *remoting.Command) (*remoting.Command, error) {
	editor.Heartbeat(housekeeping.BrokerKey(brokerOf(request)))
	return nil, nil
}

func dataVersion(editor namesrv.Editor, request *remoting.Command) (*remoting.Command, error) {
	var theirs remoting.DataVersion
	if err := remoting.Unmarshal(request.Body, &theirs); err != nil {
		return nil, err
	}
	ours, registered := editor.Heartbeat(housekeeping.BrokerKey(brokerOf(request)))
	reply := remoting.OK(remoting.DataVersionReply{Changed: !registered || ours != fsm.Version(theirs)}.Fields()...)
	if registered {
		reply.Body = remoting.Marshal(remoting.DataVersion(ours))
	}
	return reply, nil
}

func deleteTopic(editor namesrv.Editor, request *remoting.Command) (*remoting.Command, error) {
	h := remoting.DecodeDeleteRoute(request)
	return nil, editor.DeleteTopic(h.Topic, h.Cluster)
}

func setWritable(editor namesrv.Editor, request *remoting.Command) (*remoting.Command, error) {
	topics, err := editor.SetWritable(remoting.DecodeBroker(request).Name, request.Code == remoting.AddWritePerm)
	return remoting.OK(remoting.WritePermReply{Topics: topics}.Fields()...), err
}

func setSetting(editor namesrv.Editor, request *remoting.Command) (*remoting.Command, error) {
	h, err := remoting.DecodeSetting(request)
	if err != nil {
		return nil, err
	}
	return nil, editor.SetSetting(h.Namespace, h.Key, h.Value)
}
