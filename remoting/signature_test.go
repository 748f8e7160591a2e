package remoting

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
)

func TestSignature(t *testing.T) {
	request := func() *Command {
		return NewCommand(SendMessageV2, Text("b", "orders"), Text("a", "p")).WithBody([]byte("hello"))
	}
	signer := NewSigner(acl.Credentials{AccessKey: "shop", SecretKey: "密钥-12345678"})
	// printf shoppordershello | openssl dgst -sha1 -hmac 密钥-12345678 -binary | base64
	require.Equal(t, "4zGjYhinrhvY8Qc772Q5D7RdoM4=", signer.Sign(request()).Fields.Get(SignatureField))

	add := func(key string) func(*Command) {
		return func(c *Command) { c.Fields = append(c.Fields, Text(key, "x")) }
	}
	for name, c := range map[string]struct {
		change func(*Command)
		valid  bool
	}{
		"another order":             {func(c *Command) { slices.Reverse(c.Fields) }, true},
		"a repeat, which is unread": {add("b"), true},
		"Java's zone":               {add("__ZONE_NAME"), true},
		"Go's token":                {add("SecurityToken"), true},
		"another field":             {add("producerId"), false},
		"a repeat in front":         {func(c *Command) { c.Fields = slices.Insert(c.Fields, 0, Text("b", "x")) }, false},
		"another body":              {func(c *Command) { c.Body = []byte("hallo") }, false},
		"no signature":              {func(c *Command) { c.Fields = c.Fields[:3] }, false},
	} {
		signed := signer.Sign(request())
		c.change(signed)
		assert.Equal(t, c.valid, signed.SignedWith(signer.key), name)
	}

	withToken := request()
	add("SecurityToken")(withToken)
	withToken = signer.Sign(withToken)
	add("__ZONE_MODE")(withToken)
	assert.True(t, withToken.SignedWith(signer.key), "Java signs its token, and not its zone")
}
