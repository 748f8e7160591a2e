package acl

import (
	"crypto/hmac"
	"crypto/sha1"
	"hash"
	"sync"
)

// Key is a secret, ready for signing with HMAC-SHA1. Each protocol decides which
// bytes of a request are signed.
type Key struct{ macs sync.Pool }

// NewKey returns the Key of a secret.
func NewKey(secret Secret) *Key {
	k := new(Key)
	k.macs.New = func() any { return hmac.New(sha1.New, []byte(secret)) }
	return k
}

// AppendSum appends to dst the HMAC of the parts, joined.
func (k *Key) AppendSum(dst []byte, parts ...[]byte) []byte {
	mac := k.macs.Get().(hash.Hash)
	defer k.macs.Put(mac)
	mac.Reset()
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(dst)
}
