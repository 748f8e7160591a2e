package acl

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/message"
)

// Role is what an account may do beyond its rights to topics and groups.
type Role string

// The roles.
const (
	User Role = "user"
	// Monitor may also see every setting, figure and client, but no message.
	Monitor Role = "monitor"
	// Admin may do everything.
	Admin Role = "admin"
)

// Right is what an account may do with a topic or a group, in RocketMQ's words.
type Right string

// The rights. A group's is Sub or Deny.
const (
	Deny   Right = "DENY"
	Pub    Right = "PUB"
	Sub    Right = "SUB"
	PubSub Right = "PUB|SUB"
)

// Covers reports whether r includes Pub, or Sub.
func (r Right) Covers(needed Right) bool { return r == needed || r == PubSub }

// Others stands for every name that has no right of its own.
const Others = "*"

// Rights is by name. A name with no entry has that of Others, or none.
type Rights map[string]Right

// Of returns the right to a name.
func (r Rights) Of(name string) Right {
	if right, named := r[name]; named {
		return right
	}
	return cmp.Or(r[Others], Deny)
}

// Give adds Pub or Sub to the right that a topic has.
func (r Rights) Give(topic string, right Right) {
	had := r.Of(topic)
	// These hold what every account wrote, so the right of Others does not open them.
	if topic == message.TraceTopic || topic == message.UndecidedTopic || strings.HasSuffix(topic, message.ReplySuffix) {
		had = cmp.Or(r[topic], Deny)
	}
	if had != Deny && had != right {
		right = PubSub
	}
	r[topic] = right
}

// Account is one caller's credentials and what it may do.
type Account struct {
	Credentials
	Role   Role   `json:"role"`
	Topics Rights `json:"topics,omitempty"`
	Groups Rights `json:"groups,omitempty"`
	// Version is the log index of its last change, and SecretVersion that of its
	// secret's. A change must quote the Version that it replaces, or zero for a new account.
	Version       uint64 `json:"version,omitempty"`
	SecretVersion uint64 `json:"secretVersion,omitempty"`
}

// Same reports whether two accounts differ only in their versions.
func (a Account) Same(b Account) bool {
	return a.Credentials == b.Credentials && a.Role == b.Role && maps.Equal(a.Topics, b.Topics) && maps.Equal(a.Groups, b.Groups)
}

// Check says what, if anything, is wrong with a. A change may leave the secret out, to keep it.
func (a Account) Check() error {
	err := a.Credentials.Check()
	if a.SecretKey == "" && a.Version != 0 {
		err = CheckKey(a.AccessKey)
	}
	switch {
	case err != nil:
		return err
	case !slices.Contains([]Role{User, Monitor, Admin}, a.Role):
		return invalid("role %.40q is not user, monitor or admin", a.Role)
	case a.Role == Admin && len(a.Topics)+len(a.Groups) > 0:
		return invalid("%q is an admin, who has every right, so it can have none for single topics or groups", a.AccessKey)
	}
	return cmp.Or(a.Topics.check(checkTopic, Deny, Pub, Sub, PubSub), a.Groups.check(message.CheckGroup, Deny, Sub))
}

func checkTopic(name string) error {
	if group, isRetry := strings.CutPrefix(name, message.RetryTopicPrefix); isRetry {
		return invalid("topic %.140q goes with its group: name the group %.140q instead", name, group)
	}
	return message.CheckTopic(name)
}

func (r Rights) check(checkName func(string) error, allowed ...Right) error {
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if err := checkName(name); err != nil && name != Others {
			return err
		}
		if !slices.Contains(allowed, r[name]) {
			return invalid("the right to %q is %.40q, and not one of %v", name, r[name], allowed)
		}
	}
	return nil
}
