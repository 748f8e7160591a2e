package producing

import (
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/message"
)

// usualQueues is how many queues official producers ask for in a new topic.
const usualQueues = 4

// UsualSend returns a send, without its record, for a client that has no say in how a topic
// is created or in the limit of retries.
func UsualSend(namespace string) Send {
	return Send{Namespace: namespace, Template: message.TemplateTopic, TemplateQueues: usualQueues, RetryLimit: -1}
}

// CreateTopic does to a missing topic what a UsualSend would, for a client that must see a route before
// it sends. One that may not send to it gets the refusal of a topic that does not exist.
func (p *Producing) CreateTopic(who access.Principal, namespace, name string) error {
	if _, exists := p.opts.Topics.Get(name); exists {
		return nil
	}
	if who.Quiet().MaySend(name) != nil {
		return topics.NotFound(name)
	}
	send := UsualSend(namespace)
	send.Record.Topic = name
	return p.claimTopic(who, &send)
}
