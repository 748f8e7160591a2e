package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/remoting"
)

// attemptTimeout bounds one try of a request. It is longer than a node holds
// requests through an election.
const attemptTimeout = 3 * time.Second

// Option configures a [Client].
type Option func(*config)

type config struct {
	timeout time.Duration
	idle    time.Duration
	refresh time.Duration
	dial    func(ctx context.Context, network, addr string) (net.Conn, error)
	onError func(error)
	account acl.Credentials
	tls     *tls.Config
}

// WithTimeout sets how long any request but a send is retried. The default is 10 s.
func WithTimeout(d time.Duration) Option { return func(c *config) { c.timeout = d } }

// WithIdleTimeout sets how long a broker may be silent before the client asks
// whether another node leads. The default is 300 ms. A slow leader is kept.
func WithIdleTimeout(d time.Duration) Option { return func(c *config) { c.idle = d } }

// WithRefreshInterval sets how often routes and group members are read again
// and heartbeats are sent. The default is 5 s. Failover does not wait for it.
func WithRefreshInterval(d time.Duration) Option { return func(c *config) { c.refresh = d } }

// WithCredentials signs every request as an account, in the way of RocketMQ's ACL.
func WithCredentials(accessKey, secretKey string) Option {
	return func(c *config) { c.account = acl.Credentials{AccessKey: accessKey, SecretKey: acl.Secret(secretKey)} }
}

// WithTLS makes every connection TLS, unless settings is nil. Each server's
// certificate must name the host in its address, or settings.ServerName if that is set.
func WithTLS(settings *tls.Config) Option { return func(c *config) { c.tls = settings } }

// WithDialer replaces the function that opens connections, as for a proxy. TLS runs on top of it.
func WithDialer(dial func(ctx context.Context, network, addr string) (net.Conn, error)) Option {
	return func(c *config) { c.dial = dial }
}

// WithErrorHandler receives the errors that no call can return: a handler's
// panic, a refused pull, an outage longer than the timeout. The client goes on
// trying. The function must not block, and may be called concurrently.
func WithErrorHandler(handle func(error)) Option { return func(c *config) { c.onError = handle } }

// Client is a connection to one set of name servers and their brokers.
type Client struct {
	config
	signer *remoting.Signer
	tasks  *tasks
	names  *nameServers
	admin  *session

	mu        sync.Mutex
	closed    bool
	producers map[*Producer]struct{}
	consumers map[*Consumer]struct{}
}

// Connect returns a client of the name servers in namesrv, a list of host:port
// separated by semicolons or commas. It fails with [ErrUnavailable] if none of
// them accepts a connection. Afterwards the client reconnects by itself.
func Connect(ctx context.Context, namesrv string, options ...Option) (*Client, error) {
	c := &Client{
		timeout: 10 * time.Second, idle: 300 * time.Millisecond, refresh: 5 * time.Second,
		dial: new(net.Dialer).DialContext, onError: func(error) {},
		producers: map[*Producer]struct{}{},
		consumers: map[*Consumer]struct{}{},
	}
	for _, option := range options {
		option(&c.config)
	}
	if min(c.timeout, c.idle, c.refresh) < time.Millisecond {
		return nil, invalid("the timeouts and the refresh interval must be at least 1ms")
	}
	if c.dial == nil || c.onError == nil {
		return nil, invalid("the dialer and the error handler must not be nil")
	}
	if c.account.IsSet() && (c.account.AccessKey == "" || c.account.SecretKey == "") {
		return nil, invalid("credentials need both an access key and a secret key")
	}
	c.signer, c.dial = remoting.NewSigner(c.account), secure.Over(c.dial, c.tls)
	addrs, err := splitAddrs(namesrv)
	if err != nil {
		return nil, err
	}
	c.tasks = newTasks(context.Background())
	c.names = newNameServers(c, addrs)
	if err := c.names.reach(ctx); err != nil {
		c.tasks.stop()
		return nil, err
	}
	c.admin = newSession(c)
	c.tasks.start(c.names.followBrokers)
	return c, nil
}

// Close closes the client's consumers, then its producers, each as its own
// Close does, and then every connection.
func (c *Client) Close() error {
	c.mu.Lock()
	c.closed = true
	consumers, producers := slices.Collect(maps.Keys(c.consumers)), slices.Collect(maps.Keys(c.producers))
	c.mu.Unlock()
	err := errors.Join(inParallel(consumers, (*Consumer).Close), inParallel(producers, (*Producer).Close))
	c.admin.tasks.stop()
	c.tasks.stop()
	return err
}

func inParallel[T any](items []T, do func(T) error) error {
	errs := make([]error, len(items))
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() { errs[i] = do(item) })
	}
	all.Wait()
	return errors.Join(errs...)
}

// adopt records a producer or a consumer for Close.
func adopt[T comparable](c *Client, children map[T]struct{}, child T) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return ErrClosed
	}
	children[child] = struct{}{}
	return nil
}

func disown[T comparable](c *Client, children map[T]struct{}, child T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(children, child)
}

// open connects to addr. The connection ends with owner at the latest.
func (c *Client) open(ctx context.Context, owner *tasks, addr string, serve func(*remoting.Conn, *remoting.Command)) (*remoting.Conn, error) {
	socket, err := c.dial(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	conn := remoting.NewConn(socket)
	started := owner.start(func() {
		defer context.AfterFunc(owner.ctx, conn.Close)()
		_ = conn.Serve(func(request *remoting.Command) { serve(conn, request) }) // calls report the cause
	})
	if !started {
		conn.Close()
		return nil, ErrClosed
	}
	return conn, nil
}

func refuse(conn *remoting.Conn, request *remoting.Command) {
	reply := remoting.NewCommand(remoting.CodeNotSupported)
	reply.Remark = fmt.Sprintf("this client does not serve request %d", request.Code)
	conn.Reply(request, reply)
}

// retry repeats a harmless request until it has a definite answer or the
// client's timeout passes. A refusal is returned as a *BrokerError.
func (c *Client) retry(ctx context.Context, try func(context.Context) (*remoting.Command, error)) (*remoting.Command, error) {
	// RocketMQ also uses SystemError for refusals that no retry can cure.
	const maxSystemErrors = 4
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var last error
	for failures, systemErrors := 0, 0; ; failures++ {
		reply, err := try(ctx)
		if err == nil {
			if reply.Code == remoting.SystemError {
				systemErrors++
			}
			err = replyError(reply)
			if !notNow(reply.Code) && (reply.Code != remoting.SystemError || systemErrors == maxSystemErrors) {
				return reply, err
			}
		}
		if errors.Is(err, ErrClosed) {
			return nil, err
		}
		if last == nil || !errors.Is(err, context.DeadlineExceeded) {
			last = err
		}
		if !sleep(ctx, backoff(failures)) {
			return nil, gaveUp(ctx, last)
		}
	}
}

// decode reads the JSON body of a successful reply.
func decode[T any](reply *remoting.Command, err error) (body T, _ error) {
	if err == nil {
		err = remoting.Unmarshal(reply.Body, &body)
	}
	return body, err
}
