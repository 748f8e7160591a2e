package remotingfront

import (
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// pull is a pull that waits for its outcome. It implements consuming.Receiver.
type pull struct {
	consuming.Pull
	session   *session
	responder relay.Responder
}

func (s *session) pull(who access.Principal, request *remoting.Command, responder relay.Responder) error {
	h, err := remoting.DecodePull(request)
	if err != nil {
		return rightsFirst(who.MayReadAs(h.Group, h.Topic), err)
	}
	if h.SysFlag&remoting.PullClassFilter != 0 {
		return message.Errorf(message.BadFilter, "class filters need a filter server: subscribe with tags or SQL92")
	}
	p := &pull{session: s, responder: responder}
	p.PullRequest = consuming.PullRequest{
		Group: h.Group, Topic: h.Topic, Queue: h.Queue, Offset: h.Offset, Life: decodeLife(h.Life),
		MaxCount: h.MaxCount, MaxBytes: h.MaxBytes, Hold: h.Hold,
		Subscription: fsm.Subscription(h.Subscription), OwnSubscription: h.SysFlag&remoting.PullSubscription != 0,
		Commits: h.SysFlag&remoting.PullCommitOffset != 0, CommitOffset: h.Commit,
		Seeks:     h.SysFlag&remoting.PullLite != 0 || request.Code == remoting.LitePullMessage,
		Namespace: request.Fields.Get(namespaceField),
		Host:      s.caller.Host(), Size: request.Size(),
		ForJava: request.Language == remoting.LanguageJava, ForCPP: request.Language == remoting.LanguageCPP,
	}
	return s.reader.Pull(who, &p.Pull, p)
}

func decodeLife(field string) string {
	if field == remoting.NewPosition {
		return consuming.AnyLife
	}
	return field
}

var pullCodes = [...]remoting.Code{
	consuming.Found:          remoting.Success,
	consuming.NothingNew:     remoting.PullNotFound,
	consuming.PullAgain:      remoting.PullRetryImmediately,
	consuming.OffsetMoved:    remoting.PullOffsetMoved,
	consuming.OwnOffsetMoved: remoting.PullOffsetMoved,
}

func (p *pull) Pulled(result consuming.PullResult) {
	code, header := pullCodes[result.Status], remoting.PullReplyHeader{Next: result.Next, Min: result.Min, Max: result.Max}
	if p.Life != "" { // only the SDK names lives
		header.Life = result.Life
	} else if result.Status == consuming.OwnOffsetMoved {
		// On "offset moved", a broadcasting Java 4 consumer would read the old offset from its file again.
		code = remoting.PullRetryImmediately
	}
	reply := remoting.NewCommand(code, header.Fields()...).WithBody(result.Records)
	reply.ReleaseBody = result.Release
	p.responder.Reply(reply)
}

func (p *pull) Failed(err error) { relay.Respond(p.responder, nil, err) }

func (p *pull) CommitRefused(err error) {
	p.session.noteInPassing(remoting.UpdateConsumerOffset, p.Group, p.Topic, err)
}

func (s *session) checkSubscription(_ access.Principal, request *remoting.Command) (*remoting.Command, error) {
	var config remoting.ClientConfig
	if err := remoting.Unmarshal(request.Body, &config); err != nil {
		return nil, err
	}
	return nil, consuming.CheckSubscription(fsm.Subscription(config.Subscription))
}
