package groups

import (
	"cmp"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// Check refuses a group that does not exist, unless its use would create it.
func (g *Groups) Check(name string) error { return g.CheckStatus(g.replica.GroupStatus(name)) }

// CheckStatus is Check for a caller that has read the status with other things.
func (g *Groups) CheckStatus(status fsm.GroupStatus) error {
	return checkUsable(status, g.opts.AutoCreate)
}

// CheckFor is Check for a use that may create the group or not, whatever the options say.
func (g *Groups) CheckFor(name string, mayCreate bool) error {
	return checkUsable(g.replica.GroupStatus(name), mayCreate)
}

func checkUsable(status fsm.GroupStatus, mayCreate bool) error {
	name := status.Settings.Name
	if status.Exists && (mayCreate || !status.Deleted) {
		return nil
	}
	if err := message.CheckGroup(name); err != nil {
		return err
	}
	if !mayCreate && !message.IsSystemGroup(name) {
		return message.Errorf(message.NoGroup, "group %s does not exist, and this broker does not create groups on first use", name)
	}
	return nil
}

// Settings returns a group's settings, which are the defaults if it does not exist.
func (g *Groups) Settings(name string) fsm.GroupSettings { return g.replica.GroupStatus(name).Settings }

// Get is Settings for a client that asks.
func (g *Groups) Get(who access.Principal, name string) (fsm.GroupSettings, error) {
	status := g.replica.GroupStatus(name)
	if err := cmp.Or(who.MaySeeGroup(name, ""), g.CheckStatus(status)); err != nil {
		return fsm.GroupSettings{}, err
	}
	return status.Settings, nil
}

// List returns the settings of all groups, without those that are kept only for their offsets.
func (g *Groups) List(who access.Principal) (all []fsm.GroupSettings, err error) {
	if err := who.Needs(acl.Monitor); err != nil {
		return nil, err
	}
	for _, name := range g.replica.AllGroups() {
		if status := g.replica.GroupStatus(name); status.Exists && (g.opts.AutoCreate || !status.Deleted) {
			all = append(all, status.Settings)
		}
	}
	return all, nil
}

// Update creates a group or changes its settings. Its retry topic follows RetryQueues.
// The Attributes of settings are changes to those that it has, such as "+name" and "-name".
func (g *Groups) Update(who access.Principal, settings fsm.GroupSettings) (err error) {
	before := g.replica.GroupStatus(settings.Name)
	if err := cmp.Or(who.Needs(acl.Admin), checkUsable(before, true)); err != nil {
		return err
	}
	if settings.RetryQueues > message.MaxQueuesPerTopic {
		return message.Errorf(message.Invalid, "a retry topic has at most %d queues", message.MaxQueuesPerTopic)
	}
	settings.Attributes, err = changeAttributes(before.Settings.Attributes, settings.Attributes)
	if err := cmp.Or(err, settings.RetryPolicy.Check()); err != nil {
		return err
	}
	if settings.RetryPolicy.IsDefault() {
		settings.RetryPolicy = nil
	}
	if err := g.reserve(who, settings.Name, 0); err != nil {
		return err
	}
	changes := []fsm.Change{fsm.PutGroup{Config: settings}}
	retries, exists := g.opts.Topics.Get(message.RetryTopicPrefix + settings.Name)
	if exists && settings.RetryQueues > 0 && settings.RetryQueues != before.Settings.RetryQueues {
		retries.ReadQueues, retries.WriteQueues = settings.RetryQueues, settings.RetryQueues
		if err := g.opts.Topics.CheckRoom(who, retries); err != nil {
			return err
		}
		changes = append(changes, fsm.PutTopic{Config: retries})
	}
	return g.lead.Change(changes...)
}

// Delete deletes a group's settings and retries and, if asked, its offsets.
func (g *Groups) Delete(who access.Principal, name string, offsets bool) error {
	if err := cmp.Or(who.Needs(acl.Admin), message.CheckGroup(name)); err != nil {
		return err
	}
	// Its retries go with it, waiting or not, so that none reaches a new group of its name.
	retries := topics.Plain(message.RetryTopicPrefix+name, 1)
	changes := []fsm.Change{fsm.DeleteTopic{Name: retries.Name}}
	if len(g.replica.MemberIDs(name)) > 0 {
		changes = append(changes, fsm.PutTopic{Config: retries})
	}
	changes = append(changes, fsm.DeleteGroup{Name: name, Mark: !g.opts.AutoCreate, Offsets: offsets})
	if err := g.lead.Change(changes...); err != nil {
		return err
	}
	return g.opts.Namespaces.ReleaseGroup(name)
}
