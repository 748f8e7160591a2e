package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
)

func (p page) logIn(keys acl.Credentials) {
	p.Helper()
	p.see("Log in", "Secret key")
	p.fill("[name=key]", keys.AccessKey)
	p.fill("[name=secret]", string(keys.SecretKey))
	p.click("Log in")
}

func TestLogin(t *testing.T) {
	admin := acl.Credentials{AccessKey: "admin", SecretKey: acl.NewSecret()}
	monitor := acl.Credentials{AccessKey: "<b id=injected>监控</b>", SecretKey: "pass:wörd"}
	user := acl.Credentials{AccessKey: "shop", SecretKey: acl.NewSecret()}
	node := procstest.Start(t, procs.Options{Size: 1, Admin: admin}).Nodes[0]
	ctx := t.Context()
	mq, err := client.Connect(ctx, node.NamesrvAddr, client.WithTimeout(patience), client.WithCredentials(admin.AccessKey, string(admin.SecretKey)))
	require.NoError(t, err)
	defer mq.Close()
	require.NoError(t, mq.CreateTopic(ctx, "orders", client.TopicSettings{Queues: 1}))
	require.NoError(t, mq.PutAccounts(ctx, "broker-a", client.Account{Credentials: monitor, Role: acl.Monitor}, client.Account{Credentials: user, Role: acl.User}))

	p := openConsole(t, node.HTTPAddr)
	p.logIn(acl.Credentials{AccessKey: "admin", SecretKey: "a guess"})
	p.see("the access key or the secret key is wrong")
	p.shoot("login")
	p.logIn(user)
	p.see("neither a monitor nor an admin")
	send := func() {
		p.click("Send")
		p.see("Send a test message")
		p.fill("[name=topic]", "orders")
		p.fill("[name=body]", "from the console")
		p.eval(`document.querySelector('form button').click()`)
	}

	p.logIn(monitor)
	p.see("n0 leader", "Log out "+monitor.AccessKey)
	p.click("Topics")
	p.see("orders 1 0")
	send()
	p.see(`may not send to topic "orders"`)
	require.NoError(t, mq.DeleteAccount(ctx, "broker-a", monitor.AccessKey))

	p.logIn(admin) // the page has noticed by itself
	p.see("Log out admin")
	send()
	p.see("Stored as")

	// Another site, in the same tab, gets nothing from the login.
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><body><script>
			fetch('http://%s/api/send', {method: 'POST', mode: 'no-cors', credentials: 'include', body: '{"Topic":"orders","Body":"forged"}'})
				.finally(() => document.body.append('tried'))</script>`, node.HTTPAddr)
	}))
	defer other.Close()
	require.NoError(t, chromedp.Do(p.ctx, chromedp.Navigate(other.URL)))
	p.see("tried")
	require.NoError(t, chromedp.Do(p.ctx, chromedp.Navigate("http://"+node.HTTPAddr+"/#topics")))
	p.see("orders 1 1", "Log out admin")

	p.click("Log out admin")
	p.see("Secret key")
	require.Equal(t, "0", p.eval("sessionStorage.length + localStorage.length + document.cookie.length"))
}
