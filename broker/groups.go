package broker

import (
	"cmp"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/remoting"
)

const maxGroups = 100_000

// groupSettings returns a group's settings. Groups are created on first use, so
// one that does not exist has the defaults.
func groupSettings(s *fsm.State, name string) remoting.GroupConfig {
	if g := s.Groups[name]; g != nil {
		return g.Config
	}
	return remoting.DefaultGroupConfig(name)
}

func (b *Broker) settingsOf(group string) (config remoting.GroupConfig) {
	b.replica.View(func(s *fsm.State) { config = groupSettings(s, group) })
	return config
}

// checkGroup refuses a group that its use could not create.
func (b *Broker) checkGroup(name string) error { return b.checkGroupFor(name, b.opts.AutoCreateGroups) }

func (b *Broker) checkGroupFor(name string, mayCreate bool) (err error) {
	b.replica.View(func(s *fsm.State) {
		if s.Groups[name] != nil {
			return
		}
		switch err = remoting.CheckGroup(name); {
		case err != nil:
		case !mayCreate && !isSystemGroup(name):
			err = remoting.Errorf(remoting.GroupNotExist, "group %s does not exist, and this broker does not create groups on first use", name)
		case len(s.Groups) >= maxGroups:
			err = remoting.Errorf(remoting.GroupNotExist, "the broker group is at its limit of %d consumer groups", maxGroups)
		}
	})
	return err
}

func (s *session) updateGroup(request *remoting.Command) (*remoting.Command, error) {
	config := remoting.DefaultGroupConfig("")
	if err := cmp.Or(remoting.Unmarshal(request.Body, &config), s.checkGroupFor(config.Name, true)); err != nil {
		return nil, err
	}
	if config.RetryQueues > maxQueuesPerTopic {
		return nil, remoting.Errorf(remoting.InvalidParameter, "a retry topic has at most %d queues", maxQueuesPerTopic)
	}
	return nil, s.lead.Change(fsm.PutGroup{Config: config})
}

func (s *session) deleteGroup(request *remoting.Command) (*remoting.Command, error) {
	fields := request.Fields
	name := fields.Get("groupName")
	if err := remoting.CheckGroup(name); err != nil {
		return nil, err
	}
	// Its retries go with it, waiting or not, so that none reaches a new group of its name.
	retries := plainTopic(remoting.RetryTopicPrefix+name, 1)
	changes := []fsm.Change{fsm.DeleteTopic{Name: retries.Name}}
	if len(s.membersOf(name)) > 0 {
		changes = append(changes, fsm.PutTopic{Config: retries})
	}
	offsets := fields.Get("removeOffset") == "true" || fields.Get("cleanOffset") == "true"
	return nil, s.lead.Change(append(changes, fsm.DeleteGroup{Name: name, Offsets: offsets})...)
}

func (s *session) groupConfig(request *remoting.Command) (*remoting.Command, error) {
	name := request.Fields.Get("group")
	if err := s.checkGroup(name); err != nil {
		return nil, err
	}
	return remoting.JSONReply(s.settingsOf(name)), nil
}

func (s *session) allGroupConfigs(*remoting.Command) (*remoting.Command, error) {
	table := remoting.GroupTable{Groups: map[string]remoting.GroupConfig{}}
	s.replica.View(func(state *fsm.State) {
		table.Version = remoting.DataVersion{Timestamp: state.Time}
		for name, g := range state.Groups {
			table.Groups[name] = g.Config
		}
	})
	return remoting.JSONReply(table), nil
}
