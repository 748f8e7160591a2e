package trunk

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	testBudget = 1 << 20
	testBeat   = time.Second
)

// pair is both ends of a trunk, in a synctest bubble.
type pair struct {
	t         *testing.T
	near, far *Trunk
	accepted  chan net.Conn
}

func withPair(t *testing.T, test func(*pair)) {
	synctest.Test(t, func(t *testing.T) {
		a, b := net.Pipe()
		defer a.Close()
		p := &pair{t: t, accepted: make(chan net.Conn, 100)}
		p.near = New(a, Options{Budget: testBudget, Beat: testBeat})
		p.far = New(b, Options{Budget: testBudget, Beat: testBeat, Accept: func(s net.Conn, header []byte) {
			assert.Equal(t, "header", string(header))
			p.accepted <- s
		}})
		go func() { _ = p.near.Run() }()
		go func() { _ = p.far.Run() }()
		test(p)
	})
}

func (p *pair) open() (near, far net.Conn) {
	near, err := p.near.Open([]byte("header"))
	require.NoError(p.t, err)
	return near, <-p.accepted
}

// requireTransfer sends random bytes in pieces of random sizes, and closes both ends.
func requireTransfer(t *testing.T, from, to net.Conn, seed byte, size int) {
	source := rand.NewChaCha8([32]byte{seed})
	sent := make([]byte, size)
	_, _ = source.Read(sent)
	go func() {
		defer from.Close()
		for rest := sent; len(rest) > 0; {
			n, err := from.Write(rest[:min(len(rest), 1+rand.New(source).IntN(3*baseWindow))])
			if !assert.NoError(t, err) {
				return
			}
			rest = rest[n:]
		}
	}()
	defer to.Close()
	got, err := io.ReadAll(to)
	assert.NoError(t, err)
	assert.True(t, bytes.Equal(sent, got), "stream %d got %d of %d bytes, or other ones", seed, len(got), size)
}

func TestStreamsDeliverTheirOwnBytesAndLeaveNothingBehind(t *testing.T) {
	withPair(t, func(p *pair) {
		var transfers sync.WaitGroup
		for i := range 40 {
			from, to := p.open()
			if i%2 == 1 {
				from, to = to, from
			}
			transfers.Go(func() { requireTransfer(p.t, from, to, byte(i), i*10_000) })
		}
		transfers.Wait()
		synctest.Wait()
		for _, end := range []*Trunk{p.near, p.far} {
			require.Empty(p.t, end.streams)
			require.Equal(p.t, testBudget, end.spare)
		}
	})
}

func TestStalledStreamsKeepWithinTheBudgetAndStopNoOther(t *testing.T) {
	withPair(t, func(p *pair) {
		const stalled = 60
		flood, taken := make([]byte, testBudget), 0
		var readers []net.Conn
		for range stalled {
			from, to := p.open()
			require.NoError(p.t, from.SetWriteDeadline(time.Now().Add(time.Minute)))
			n, err := from.Write(flood)
			require.ErrorIs(p.t, err, os.ErrDeadlineExceeded)
			taken, readers = taken+n, append(readers, to)
		}
		require.Greater(p.t, taken, testBudget)
		require.LessOrEqual(p.t, taken, testBudget+stalled*baseWindow)

		from, to := p.open()
		requireTransfer(p.t, from, to, 0, 2*testBudget)

		for _, reader := range readers {
			reader.Close()
		}
		synctest.Wait()
		require.Equal(p.t, testBudget, p.near.spare)
	})
}

func TestWhatArrivedCanBeReadAfterTheTrunkHasEnded(t *testing.T) {
	withPair(t, func(p *pair) {
		from, to := p.open()
		_, err := from.Write([]byte("last words"))
		require.NoError(p.t, err)
		synctest.Wait()
		p.near.conn.Close()
		synctest.Wait()

		got, err := io.ReadAll(to)
		require.Equal(p.t, "last words", string(got))
		require.ErrorContains(p.t, err, "the connection between the nodes ended")
		_, err = from.Write([]byte("more"))
		require.Error(p.t, err)
		_, err = p.near.Open(nil)
		require.ErrorIs(p.t, err, ErrUnavailable)
	})
}

func TestADeadlineInterruptsAReadAndLeavesTheStreamUsable(t *testing.T) {
	withPair(t, func(p *pair) {
		from, to := p.open()
		time.AfterFunc(time.Hour, func() { _ = to.SetReadDeadline(time.Unix(1, 0)) })
		_, err := to.Read(make([]byte, 1))
		require.ErrorIs(p.t, err, os.ErrDeadlineExceeded)
		require.NoError(p.t, to.SetDeadline(time.Time{}))
		requireTransfer(p.t, from, to, 0, 100)
	})
}

func TestRefuseNewReturnsAfterTheLastStreamAndKeepsThoseThatAreOpen(t *testing.T) {
	withPair(t, func(p *pair) {
		from, err := p.near.Open([]byte("header"))
		require.NoError(p.t, err)
		began := time.Now()
		p.far.RefuseNew()
		require.Zero(p.t, time.Since(began), "it waited for no timer")
		require.Len(p.t, p.accepted, 1)
		_, err = p.near.Open(nil)
		require.ErrorIs(p.t, err, ErrUnavailable)
		requireTransfer(p.t, from, <-p.accepted, 0, 100)
	})
}

func TestASilentTrunkTakesNoStreamsAndThenEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, _ := net.Pipe()
		trunk, ended := New(conn, Options{Beat: testBeat}), make(chan error, 1)
		go func() { ended <- trunk.Run() }()
		early, err := trunk.Open(nil)
		require.NoError(t, err)

		time.Sleep((staleBeats + 2) * testBeat)
		_, err = trunk.Open(nil)
		require.ErrorIs(t, err, ErrUnavailable)
		require.Empty(t, ended)
		_, err = early.Read(make([]byte, 1))
		require.ErrorContains(t, err, errSilent.Error())
		require.ErrorContains(t, <-ended, errSilent.Error())
	})
}

func TestAFrameOutOfPlaceEndsTheTrunk(t *testing.T) {
	for name, bad := range map[string]frame{
		"unknown kind":        {kind: 99},
		"data for no stream":  {kindData, 7, 0},
		"oversized data":      {kindData, 1, maxPayload + 1},
		"more read than sent": {kindRead, 1, 1},
		"open at the opener":  {kindOpen, 2, 0},
	} {
		conn, other := net.Pipe()
		trunk := New(conn, Options{Beat: time.Hour})
		_, err := trunk.Open(nil)
		require.NoError(t, err)
		go func() { _, _ = other.Write(bad.appendTo(nil)) }()
		require.ErrorContains(t, trunk.Run(), "frame", name)
	}
}
