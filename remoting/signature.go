package remoting

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"slices"
	"strings"
	"sync"

	"github.com/keelmq/keelmq/acl"
)

// The header fields of a signed request.
const (
	AccessKeyField = "AccessKey"
	SignatureField = "Signature"
)

const signatureLength = (sha1.Size + 2) / 3 * 4

// unsigned is the fields that some clients add after signing, none of which a
// broker reads: Java 5 adds the first two, and Go the third.
var unsigned = []string{"__ZONE_NAME", "__ZONE_MODE", "SecurityToken"}

// Signer signs requests under one account's credentials. A nil Signer signs nothing.
type Signer struct {
	accessKey string
	key       *acl.Key
}

// NewSigner returns a Signer, or nil if c is not set.
func NewSigner(c acl.Credentials) *Signer {
	if !c.IsSet() {
		return nil
	}
	return &Signer{accessKey: c.AccessKey, key: acl.NewKey(c.SecretKey)}
}

// Sign returns a signed copy of request, which shares its body.
func (s *Signer) Sign(request *Command) *Command {
	if s == nil {
		return request
	}
	signed := *request
	signed.Fields = append(slices.Grow(slices.Clip(request.Fields), 2), Text(AccessKeyField, s.accessKey))
	w := scratches.Get().(*scratch)
	defer scratches.Put(w)
	signed.Fields = append(signed.Fields, Text(SignatureField, string(w.sign(s.key, &signed, nil))))
	return &signed
}

// AccessKey implements acl.Request.
func (c *Command) AccessKey() string { return c.Fields.Get(AccessKeyField) }

// DropSignature implements acl.Request.
func (c *Command) DropSignature() {
	c.Fields = slices.DeleteFunc(c.Fields, func(f Field) bool { return f.Key == SignatureField || f.Key == AccessKeyField })
}

// SetToken implements acl.Request.
func (c *Command) SetToken(token string) { c.Token = token }

// SignedWith implements acl.Request.
func (c *Command) SignedWith(key *acl.Key) bool {
	given := c.Fields.Get(SignatureField)
	if len(given) != signatureLength {
		return false
	}
	w := scratches.Get().(*scratch)
	defer scratches.Put(w)
	copy(w.given[:], given)
	if hmac.Equal(w.sign(key, c, nil), w.given[:]) {
		return true
	}
	for _, omit := range [][]string{unsigned[:2], unsigned} {
		present := slices.ContainsFunc(c.Fields, func(f Field) bool { return slices.Contains(omit, f.Key) })
		if present && hmac.Equal(w.sign(key, c, omit), w.given[:]) {
			return true
		}
	}
	return false
}

// scratch is all the memory that one signature needs.
type scratch struct {
	sorted         Fields
	values         []byte
	sum            [sha1.Size]byte
	encoded, given [signatureLength]byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// sign covers the fields' values in the order of their keys, then the body. Java's
// binary header can repeat a key: the first counts, as it does for Fields.Get.
func (w *scratch) sign(key *acl.Key, request *Command, omit []string) []byte {
	w.sorted = w.sorted[:0]
	for _, f := range request.Fields {
		if f.Key != SignatureField && !slices.Contains(omit, f.Key) {
			w.insert(f)
		}
	}
	w.values = w.values[:0]
	for _, f := range w.sorted {
		w.values = append(w.values, f.Value...)
	}
	clear(w.sorted) // they point into a connection's buffer
	base64.StdEncoding.Encode(w.encoded[:], key.AppendSum(w.sum[:0], w.values, request.Body))
	return w.encoded[:]
}

// insert adds a field in the order of the keys, unless its key is there. Most come in that order.
func (w *scratch) insert(f Field) {
	if n := len(w.sorted); n == 0 || w.sorted[n-1].Key < f.Key {
		w.sorted = append(w.sorted, f)
		return
	}
	at, found := slices.BinarySearchFunc(w.sorted, f.Key, func(f Field, key string) int { return strings.Compare(f.Key, key) })
	if !found {
		w.sorted = slices.Insert(w.sorted, at, f)
	}
}
