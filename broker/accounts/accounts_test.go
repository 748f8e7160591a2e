package accounts_test

import (
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/accounts"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/message"
)

func account(key string, role acl.Role) []acl.Account {
	return []acl.Account{{AccessKey: key, SecretKey: acl.NewSecret(), Role: role}}
}

func TestChanges(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	manager, err := b.Accounts.Manage(b.Admin, "")
	require.NoError(t, err)
	require.NoError(t, manager.Put(account("shop", acl.User)))
	require.Len(t, manager.List(), 1)
	require.Empty(t, manager.List()[0].SecretKey)

	brokertest.Refused(t, message.Conflict, manager.Put(account("shop", acl.Admin)))
	brokertest.Refused(t, message.Invalid, manager.Put(account("admin", acl.User)))
	brokertest.Refused(t, message.Invalid, manager.Put(append(account("twice", acl.User), account("twice", acl.User)...)))
	require.NoError(t, manager.Delete("shop"))
	require.Empty(t, manager.List())

	_, err = b.Accounts.Manage(b.Account("user", nil, nil), "")
	brokertest.Refused(t, message.Forbidden, err)
}

func TestRemovedAdminCannotFinishItsChange(t *testing.T) {
	t.Parallel()
	b, boss := brokertest.Start(t), account("boss", acl.Admin)
	builtIn, err := b.Accounts.Manage(b.Admin, "")
	require.NoError(t, err)
	require.NoError(t, builtIn.Put(boss))
	caller, err := b.Gate.Login(boss[0].Credentials)
	require.NoError(t, err)
	who, err := b.Rights.Principal(caller.Token, 1)
	require.NoError(t, err)
	removed, err := b.Accounts.Manage(who, "")
	require.NoError(t, err)

	require.NoError(t, builtIn.Delete("boss"))
	brokertest.Refused(t, message.Forbidden, removed.Put(account("heir", acl.Admin)))
}

func TestAnAdminIsAlwaysLeft(t *testing.T) {
	t.Parallel()
	b, sweeps := brokertest.Start(t), 0
	manager, err := accounts.New(b.Lead, b.Replica, accounts.Options{
		Logger: hclog.NewNullLogger(), EvictRevoked: func() error { sweeps++; return nil },
	}).Manage(b.Admin, "")
	require.NoError(t, err)
	require.ErrorContains(t, manager.Put(account("shop", acl.User)), "nobody could manage")
	require.NoError(t, manager.Put(append(account("shop", acl.User), account("boss", acl.Admin)...)))
	require.ErrorContains(t, manager.Delete("boss"), "nobody could manage")
	require.Equal(t, 1, sweeps)
}
