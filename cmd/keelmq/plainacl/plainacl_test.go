package plainacl

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/keelmq/keelmq/acl"
)

func sample(t testing.TB) string {
	text, err := os.ReadFile("testdata/plain_acl.yml")
	require.NoError(t, err)
	return string(text)
}

func TestReadsAFileAsPeopleSaveIt(t *testing.T) {
	want := []acl.Account{{
		AccessKey: "shop-app", SecretKey: "12345678", Role: acl.User,
		Topics: acl.Rights{"orders": acl.PubSub, "invoices": acl.Sub}, Groups: acl.Rights{"*": acl.Sub, "audit": acl.Deny, "relay": acl.Deny},
	}, {
		AccessKey: "运维管理员账号", SecretKey: "pa#ss: wörd", Role: acl.Admin,
	}}
	clean := sample(t)
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean": clean, "CRLF and BOM": "\ufeff" + windows, "UTF-16": utf16, "spaces": strings.ReplaceAll(clean, "\n", "  \n"),
		"no last line end": strings.TrimSpace(clean), "saved by RocketMQ": clean + "dataVersion:\n- {counter: 3, timestamp: 1700000000000}\n---\n",
	} {
		file, err := Read(strings.NewReader(text))
		require.NoError(t, err, name)
		assert.Equal(t, want, file.Accounts, name)
		require.Len(t, file.Notes, 2, name)
		assert.Contains(t, file.Notes[0], "line 2: globalWhiteRemoteAddresses is not honoured")
		assert.Contains(t, file.Notes[1], "line 21: whiteRemoteAddress is not honoured")
	}
}

func TestNamesTheLineAndTheCause(t *testing.T) {
	for _, c := range []struct{ old, changed, want string }{
		{"12345678", "012345678", "line 7: RocketMQ may read this secretKey as a number"},
		{"12345678", "12345678.50", "line 7: RocketMQ may read this secretKey as a number"},
		{"12345678", "*12345678", "starts with *"},
		{"12345678", "!12345678 x", "line 7: a value that starts with !"},
		{"12345678", "&12345678", "line 6: the secret key"},
		{"12345678", "123", `line 6: the secret key of "shop-app" is not 7 to`},
		{"secretKey: 12345678", "secretKey:12345678", "line 7"},
		{"secretKey: 12345678", "secretKey 12345678: x", "line 7: this key is not one of accessKey"},
		{"    admin: false", "\tadmin: false", "line 9"},
		{"admin: false", "admin: nope", "line 9: admin is true or false"},
		{"admin: false", "admin: true", "line 15: RocketMQ holds an admin to this list"},
		{"admin: false", "secretKey: 12345678", "line 9: this key is given twice"},
		{"topicPerms", "topicperms", "line 12: this key is not one of"},
		{"orders=PUB|SUB", "orders=pub", `line 13: "pub" is not PUB`},
		{"orders=PUB|SUB", "orders", "line 13: expected name=RIGHT"},
		{"orders=PUB|SUB", "orders: PUB", "line 13: expected one value"},
		{"orders=PUB|SUB", `"*=PUB"`, "line 13: RocketMQ has no wildcards"},
		{"orders=PUB|SUB", "订单=PUB", "line 13: topic name"},
		{"orders=PUB|SUB", "invoices=DENY", `line 14: "invoices" already has the right DENY`},
		{"运维管理员账号", "shop-app", `line 19: account "shop-app" is on line 6 too`},
		{"wörd", "w\xf6rd", "line 20: it is not UTF-8"},
		{"# 订单系统", "```yaml", "line 1: found character"},
		{"\naccounts:", "\naccount:", "line 5: this key is not one of accounts"},
	} {
		_, err := Read(strings.NewReader(strings.Replace(sample(t), c.old, c.changed, 1)))
		if assert.ErrorContains(t, err, c.want, c.changed) {
			assert.NotContains(t, err.Error(), "12345678")
		}
	}
	_, err := Read(strings.NewReader("# nothing\n"))
	assert.EqualError(t, err, "it has no accounts")
	_, err = Read(strings.NewReader("accounts:\n- &a {topicPerms: [" + strings.Repeat("t=PUB,", 5000) + "]}\n" + strings.Repeat("- *a\n", 5000)))
	assert.Error(t, err)
}
