package client

import (
	"context"
	"errors"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/remoting"
)

// ErrAccountChanged means that an account exists already, or has changed since it was read.
var ErrAccountChanged = errors.New("account changed")

// Account is a caller's credentials, role and rights. Each broker group has its own accounts.
type Account = acl.Account

// Accounts lists a keelmq broker group's accounts by access key, without their
// secrets and without the built-in admin.
func (c *Client) Accounts(ctx context.Context, broker string) ([]Account, error) {
	return decode[[]Account](c.callAbout(ctx, broker, remoting.NewCommand(remoting.ListAccounts)))
}

// PutAccounts stores all the accounts, or none. To change one, pass it as
// [Client.Accounts] gave it, with its Version: if it has changed since, or if a new
// one exists already, the error is [ErrAccountChanged]. An empty SecretKey keeps the
// secret. The change is in force, for open connections too, when the call returns.
func (c *Client) PutAccounts(ctx context.Context, broker string, accounts ...Account) error {
	for _, a := range accounts {
		if err := invalidName(a.Check()); err != nil {
			return err
		}
	}
	_, err := c.callAbout(ctx, broker, remoting.NewCommand(remoting.PutAccounts).WithBody(remoting.Marshal(accounts)))
	return err
}

// DeleteAccount removes an account, if it exists.
func (c *Client) DeleteAccount(ctx context.Context, broker, accessKey string) error {
	_, err := c.callAbout(ctx, broker, remoting.NewCommand(remoting.DeleteAccount, remoting.NameHeader{Name: accessKey}.Fields()...))
	return err
}

// callAbout asks the name servers only about a group that it has not heard of: the
// caller may just have changed its own account on theirs.
func (c *Client) callAbout(ctx context.Context, broker string, request *remoting.Command) (*remoting.Command, error) {
	if addrs, _ := c.names.locate(broker); addrs == nil {
		if err := c.checkBroker(ctx, broker); err != nil {
			return nil, err
		}
	}
	return c.admin.call(ctx, broker, request)
}
