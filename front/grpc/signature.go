package grpcfront

import (
	"crypto/hmac"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/message"
)

// authenticate proves who makes a call.
func (c *call) authenticate() error {
	f := c.conn.front
	err := f.gate.Admit(c)
	if errors.Is(err, acl.ErrWrongKey) && !f.serving() {
		return message.Errorf(message.Unavailable, "this node is catching up, and may not know the account yet")
	}
	return err
}

func (f *Front) serving() bool { return f.replica.IsServing() && f.group.View().Ready }

// parseAuthorization reads "MQv2-HMAC-SHA1 Credential=key, SignedHeaders=x-mq-date-time, Signature=hex".
func parseAuthorization(header string) (accessKey, signature string) {
	_, rest, _ := strings.Cut(header, "Credential=")
	accessKey, rest, _ = strings.CutLast(rest, "SignedHeaders=")
	_, signature, _ = strings.Cut(rest, "Signature=")
	accessKey = strings.TrimSuffix(strings.TrimSpace(accessKey), ",")
	if scoped, hasScope := strings.CutSuffix(accessKey, "/Rocketmq"); hasScope { // some add a region and the service
		accessKey, _, _ = strings.CutLast(scoped, "/")
	}
	return accessKey, signature
}

// AccessKey, SignedWith, DropSignature and SetToken implement acl.Request.

func (c *call) AccessKey() string {
	accessKey, _ := parseAuthorization(c.header("authorization"))
	return accessKey
}

func (c *call) SignedWith(key *acl.Key) bool {
	_, signature := parseAuthorization(c.header("authorization"))
	given, err := hex.DecodeString(signature)
	date := c.header("x-mq-date-time")
	return err == nil && isDate(date) && hmac.Equal(given, key.AppendSum(nil, []byte(date)))
}

// isDate keeps the signature of a remoting request, which has the same key, from passing as that
// of a date. Most clients send their local time as if it were UTC, so its age says nothing.
func isDate(text string) bool {
	_, err := time.Parse("20060102T150405Z", text)
	if err != nil {
		_, err = time.Parse(time.RFC3339, text)
	}
	return err == nil
}

func (c *call) DropSignature()        {} // metadata never leaves this node
func (c *call) SetToken(token string) { c.token = token }
