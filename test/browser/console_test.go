// Package browser tests the web console in Chromium.
package browser

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
)

const (
	patience = 45 * time.Second
	hostile  = `<img src=x onerror="document.title='broken'"><b id=injected>x</b>`
)

func TestMain(m *testing.M) { procstest.Main(m) }

// page is a tab that shows one node's console.
type page struct {
	*testing.T
	ctx context.Context
}

func openConsole(t *testing.T, addr string) page {
	// The sandbox cannot run as root or in most containers. The browser can resolve no name.
	allocator, stop := chromedp.NewExecAllocator(t.Context(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.NoSandbox, chromedp.WSURLReadTimeout(2*patience), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(1100, 680), chromedp.Navigate("http://"+addr+"/")))
	return page{t, ctx}
}

func (p page) eval(format string, args ...any) string {
	p.Helper()
	result, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")"))
	require.NoError(p, err)
	return result
}

// see waits until the page shows every text, with any white space as one space.
func (p page) see(texts ...string) {
	p.Helper()
	for _, text := range texts {
		for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
			shown := strings.Join(strings.Fields(p.eval("document.body.innerText")), " ")
			if strings.Contains(shown, text) {
				break
			}
			require.True(p, time.Now().Before(deadline), "%q is not in: %s", text, shown)
		}
	}
	require.Equal(p, "0", p.eval(`document.querySelectorAll('#injected, main img').length`), "a user's text became markup")
}

func (p page) click(text string) {
	p.Helper()
	p.eval(`[...document.querySelectorAll('a, button')].find(e => e.textContent === %q && e.checkVisibility()).click()`, text)
}

func (p page) fill(selector, value string) {
	p.Helper()
	p.eval(`Object.assign(document.querySelector(%q), {value: %q}).dispatchEvent(new Event('input'))`, selector, value)
}

// shoot saves a screenshot, if SCREENSHOTS names a folder.
func (p page) shoot(name string) {
	if dir := os.Getenv("SCREENSHOTS"); dir != "" {
		image, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
		require.NoError(p, err)
		require.NoError(p, os.WriteFile(filepath.Join(dir, name+".png"), image, 0o644))
	}
}

// fillCluster leaves group "billing" with one dead letter and two messages to go.
func fillCluster(t *testing.T, mq *client.Client) {
	ctx := t.Context()
	require.NoError(t, mq.CreateTopic(ctx, "orders", client.TopicSettings{Queues: 1}))
	require.NoError(t, mq.CreateTopic(ctx, "wide", client.TopicSettings{Queues: 10_000}))
	producer, err := mq.NewProducer(ctx)
	require.NoError(t, err)
	send := func(m client.Message) {
		m.Topic = "orders"
		_, err := producer.Send(ctx, m)
		require.NoError(t, err)
	}
	send(client.Message{Body: []byte(hostile), Tag: hostile, Keys: []string{"order-7"}, Properties: map[string]string{hostile: hostile}})
	consumer, err := mq.NewConsumer(ctx, "billing", "orders", client.WithStart(client.Earliest()), client.WithStopAtEnd())
	require.NoError(t, err)
	for d, err := range consumer.Messages(ctx) {
		require.NoError(t, err)
		d.Reject()
	}
	require.NoError(t, consumer.Close())
	send(client.Message{Body: []byte("second")})
	send(client.Message{Body: []byte{0xff, 0}})
	send(client.Message{Body: []byte("later"), Keys: []string{"reminder"}, Delay: time.Hour})
	_, err = mq.NewConsumer(ctx, "audit", "orders", client.WithTags(hostile))
	require.NoError(t, err)
}

func TestConsole(t *testing.T) {
	// n1 must stay the leader while Chromium's start starves the nodes.
	group := procstest.Start(t, procs.Options{Size: 3, Flags: []string{"--leader-idle", "5s"}})
	mq, err := client.Connect(t.Context(), strings.Join(group.NameServers(), ";"), client.WithTimeout(patience))
	require.NoError(t, err)
	defer mq.Close()
	fillCluster(t, mq)
	_, err = mq.TransferLeader(t.Context(), "broker-a", "n1")
	require.NoError(t, err)
	p := openConsole(t, group.Node("n2").HTTPAddr)

	p.see("n1 leader", "n0 follower", "Messages in, per second", "billing broker-a 0 2 1 orders")
	p.shoot("cluster")

	p.click("Topics")
	p.see("orders 1 3", "wide 10,000 0")
	p.click("wide")
	p.see("1–50 of 10,000")
	p.click("Next")
	p.see("51–100 of 10,000")
	p.fill("section:last-child [type=search]", "9999")
	p.see("1–1 of 1 ", "broker-a 9999")

	p.click("Clients")
	p.see("audit", "orders ("+hostile+")")
	p.click("Pending")
	p.see("1 delayed, 0 undecided", "reminder")

	p.click("Messages")
	p.see("Search")
	p.fill("[name=topic]", "orders")
	p.fill("[name=value]", hostile)
	p.click("Search")
	p.see("no such message in topic orders")
	p.fill("[name=value]", "order-7")
	p.click("Search")
	p.see("TAGS "+hostile, "billing dead letter")
	p.shoot("message")

	p.click("billing")
	p.see("Lag on broker-a", "orders broker-a 0 1 3 2", hostile)
	p.fill("[name=to]", "2020-01-31 08:00")
	p.click("Preview")
	p.see("This replays 1 and skips 0.")
	p.shoot("group")
	p.click("Reset")
	p.see("The offsets are reset.", "orders broker-a 0 0 3 3")
	p.fill("[name=count]", "5")
	p.click("Redrive")
	p.see("Gave 1 back to the group.")

	p.click("Send")
	p.see("Send a test message")
	p.fill("[name=topic]", "orders")
	p.fill("[name=body]", "from the console")
	p.eval(`document.querySelector('form button').click()`)
	p.see("Stored as")
	p.eval(`document.querySelector('[role=status] a').click()`)
	p.see("from the console", "queue 0 of orders, offset 3")

	require.NoError(t, mq.Close()) // later there is nobody to say goodbye to
	p.click("Cluster")
	group.Node("n1").Kill()
	p.see("n1 follower unreachable", "billing broker-a 0")
	group.Node("n0").Kill()
	p.see("no leader", "Not up to date")
}
