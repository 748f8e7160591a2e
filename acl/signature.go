package acl

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"hash"
	"slices"
	"strings"
	"sync"

	"github.com/keelmq/keelmq/remoting"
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

// Signer signs and verifies requests under one account's credentials. A nil
// Signer signs nothing.
type Signer struct {
	accessKey string
	scratch   sync.Pool
}

// scratch is all the memory that one signature needs.
type scratch struct {
	mac            hash.Hash
	sorted         remoting.Fields
	values         []byte
	sum            [sha1.Size]byte
	encoded, given [signatureLength]byte
}

// NewSigner returns a Signer, or nil if c is not set.
func NewSigner(c Credentials) *Signer {
	if !c.IsSet() {
		return nil
	}
	s := &Signer{accessKey: c.AccessKey}
	s.scratch.New = func() any { return &scratch{mac: hmac.New(sha1.New, []byte(c.SecretKey))} }
	return s
}

// Sign returns a signed copy of request, which shares its body.
func (s *Signer) Sign(request *remoting.Command) *remoting.Command {
	if s == nil {
		return request
	}
	signed := *request
	signed.Fields = append(slices.Grow(slices.Clip(request.Fields), 2), remoting.Text(AccessKeyField, s.accessKey))
	w := s.scratch.Get().(*scratch)
	defer s.scratch.Put(w)
	signed.Fields = append(signed.Fields, remoting.Text(SignatureField, string(w.sign(&signed, nil))))
	return &signed
}

// Verify reports whether request bears this Signer's signature.
func (s *Signer) Verify(request *remoting.Command) bool {
	given := request.Fields.Get(SignatureField)
	if len(given) != signatureLength {
		return false
	}
	w := s.scratch.Get().(*scratch)
	defer s.scratch.Put(w)
	copy(w.given[:], given)
	if hmac.Equal(w.sign(request, nil), w.given[:]) {
		return true
	}
	for _, omit := range [][]string{unsigned[:2], unsigned} {
		present := slices.ContainsFunc(request.Fields, func(f remoting.Field) bool { return slices.Contains(omit, f.Key) })
		if present && hmac.Equal(w.sign(request, omit), w.given[:]) {
			return true
		}
	}
	return false
}

// sign covers the fields' values in the order of their keys, then the body. Java's
// binary header can repeat a key: the first counts, as it does for Fields.Get.
func (w *scratch) sign(request *remoting.Command, omit []string) []byte {
	w.sorted = append(w.sorted[:0], request.Fields...)
	slices.SortStableFunc(w.sorted, func(a, b remoting.Field) int { return strings.Compare(a.Key, b.Key) })
	w.values = w.values[:0]
	for i, f := range w.sorted {
		if f.Key != SignatureField && (i == 0 || f.Key != w.sorted[i-1].Key) && !slices.Contains(omit, f.Key) {
			w.values = append(w.values, f.Value...)
		}
	}
	clear(w.sorted) // they point into a connection's buffer
	w.mac.Reset()
	w.mac.Write(w.values)
	w.mac.Write(request.Body)
	base64.StdEncoding.Encode(w.encoded[:], w.mac.Sum(w.sum[:0]))
	return w.encoded[:]
}
