package client_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// step is a message whose order key is its body's first letter.
func step(body string) client.Message {
	return client.Message{Topic: topic, OrderKey: body[:1], Body: []byte(body)}
}

func TestAKeyStopsAtItsFirstFailure(t *testing.T) {
	for name, batchSize := range map[string]int{"batched": 1 << 20, "alone": 0} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, 1)
			p := f.producer(client.WithBatchSize(batchSize))
			refuseBad := func(x *exchange) {
				if strings.Contains(string(x.Body), "a bad") {
					x.refuse(remoting.MessageIllegal)
				} else {
					x.forward()
				}
			}
			held, release := f.tap.holdFirstSend(refuseBad)
			require.NoError(t, p.SendOneWay(f.ctx, step("a1")))
			<-held
			var outOfOrder list[string]
			for _, body := range []string{"a bad", "b1", "a3", "b2"} {
				require.NoError(t, p.SendAsync(f.ctx, step(body), func(_ client.Receipt, err error) {
					if errors.Is(err, client.ErrOutOfOrder) {
						outOfOrder.add(body)
					}
				}))
			}
			release()
			require.NoError(t, p.Flush(f.ctx))
			require.Equal(t, []string{"a3"}, outOfOrder.all())
			require.ErrorIs(t, p.SendOneWay(f.ctx, step("a4")), client.ErrOutOfOrder)

			p.Resume(topic, "a")
			_, err := p.Send(f.ctx, step("a bad"))
			require.ErrorIs(t, err, client.ErrInvalid)
			_, err = p.Send(f.ctx, step("a2"))
			require.NoError(t, err, "a caller that waited knows of the failure")
			require.Equal(t, []string{"a1", "b1", "b2", "a2"}, bodies(f.read(topic, client.WithConcurrency(1))))
		})
	}
}

func TestARepeatSaysItsAgeAndEndsIfForgotten(t *testing.T) {
	f := setUp(t, 1)
	var ages list[time.Duration]
	f.tap.onSends(func(n int, x *exchange) {
		header, _ := remoting.DecodeSend(x.Command)
		ages.add(header.Age)
		switch n {
		case 1:
			x.refuse(remoting.ServiceNotAvailable)
		case 2:
			x.refuse(remoting.SystemError)
		default:
			x.reply(remoting.ErrorReply(message.Forgotten.Errorf(message.Failed, "the tap forgot")))
		}
	})
	_, err := f.producer().Send(f.ctx, text("once"))
	require.ErrorIs(t, err, client.ErrOutcomeUnknown)
	require.Len(t, ages.all(), 3)
	require.Zero(t, ages.all()[1], "nothing can have been stored yet")
	require.Positive(t, ages.all()[2])
}
