package acl_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/remoting"
)

var shop = Credentials{AccessKey: "shop", SecretKey: "密钥-12345678"}

func request() *remoting.Command {
	return remoting.NewCommand(remoting.SendMessageV2, remoting.Text("b", "orders"), remoting.Text("a", "p")).WithBody([]byte("hello"))
}

func gateOf(accounts ...Account) *Gate {
	table := NewTable(accounts)
	return NewGate(GateOptions{Accounts: func() *Table { return table }, CatchUp: func() {}, Warn: func(string, ...any) {}})
}

// admitting returns the work that a gate does for one send of 1 KiB.
func admitting(t testing.TB, g *Gate) func() {
	plain := request().WithBody(make([]byte, 1024))
	for key := range strings.FieldsSeq("c d e f g h i j k m") {
		plain.Fields = append(plain.Fields, remoting.Text(key, "12345"))
	}
	signed := remoting.NewSigner(shop).Sign(plain)
	fields := slices.Clone(signed.Fields)
	return func() {
		signed.Fields = append(signed.Fields[:0], fields...)
		if g.Admit(signed) != nil {
			t.Fatal("not admitted")
		}
		if _, err := g.Caller(signed.Token); err != nil {
			t.Fatal(err)
		}
	}
}

func TestOpenGateAllocatesNothing(t *testing.T) {
	require.Zero(t, testing.AllocsPerRun(100, admitting(t, gateOf())))
}

func BenchmarkAdmit(b *testing.B) {
	for name, g := range map[string]*Gate{"no accounts": gateOf(), "signed": gateOf(Account{Credentials: shop, Role: User})} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for admit := admitting(b, g); b.Loop(); {
				admit()
			}
		})
	}
}

func TestBadCredentialsSeldomReachTheLeader(t *testing.T) {
	g := gateOf(Account{Credentials: shop, Role: User})
	var asked atomic.Int64
	g.CatchUp = func() { asked.Add(1) }
	require.ErrorIs(t, g.Admit(request()), ErrUnsigned)
	require.Zero(t, asked.Load())

	began := time.Now()
	var all sync.WaitGroup
	for range 500 {
		all.Go(func() {
			assert.ErrorIs(t, g.Admit(remoting.NewSigner(Credentials{AccessKey: "shop", SecretKey: "a guess"}).Sign(request())), ErrWrongKey)
		})
	}
	all.Wait()
	require.LessOrEqual(t, asked.Load(), 1+int64(time.Since(began)/CatchUpGap))
	require.EqualValues(t, 501, g.Refusals())
}

func TestSecretDoesNotPrint(t *testing.T) {
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
		assert.NotContains(t, fmt.Sprintf(verb, Account{Credentials: shop}), "12345678", verb)
	}
}

func TestReadSecret(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	for content, want := range map[string]Secret{
		"s3 cret\n": "s3 cret", "\ufeff s3 cret \r\n\r\n": "s3 cret", "\xff\xfes\x003\x00\r\x00\n\x00": "s3",
		"": "", "two\nlines": "", "caf\xe9": "", strings.Repeat("x", 1<<20): "",
	} {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		got, err := ReadSecret(path)
		assert.Equal(t, want, got, "%.20q", content)
		assert.Equal(t, want == "", err != nil, "%.20q", content)
	}
}
