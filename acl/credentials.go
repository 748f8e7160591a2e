package acl

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/keelmq/keelmq/message"
)

// Limits of credentials, in bytes. The shortest secret is RocketMQ's.
const (
	MaxKeyLength    = 128
	MinSecretLength = 7
	MaxSecretLength = 256
)

// Secret is a secret key.
type Secret string

func (Secret) String() string { return "(secret)" }

// GoString keeps the text out of %#v too.
func (s Secret) GoString() string { return s.String() }

// NewSecret returns a random secret of 130 bits.
func NewSecret() Secret { return Secret(rand.Text()) }

// Credentials is what a client signs with. The zero value means none.
type Credentials struct {
	AccessKey string `json:"accessKey"`
	SecretKey Secret `json:"secretKey,omitempty"`
}

// IsSet reports whether either part is given.
func (c Credentials) IsSet() bool { return c != Credentials{} }

// Check says what, if anything, keeps c from being an account's.
func (c Credentials) Check() error {
	if err := CheckKey(c.AccessKey); err != nil {
		return err
	}
	if secret := string(c.SecretKey); len(secret) < MinSecretLength || len(secret) > MaxSecretLength || !isText(secret) {
		return invalid("the secret key of %q is not %d to %d bytes of text on one line", c.AccessKey, MinSecretLength, MaxSecretLength)
	}
	return nil
}

// CheckKey says what, if anything, is wrong with an access key. HTTP's basic
// authentication cannot carry a colon in one.
func CheckKey(key string) error {
	if key == "" || len(key) > MaxKeyLength || !isText(key) || key != strings.TrimSpace(key) || strings.Contains(key, ":") {
		return invalid("access key %.140q is not 1 to %d bytes of text, without a colon or a space at either end", key, MaxKeyLength)
	}
	return nil
}

func isText(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return unicode.IsControl(r) || r == utf8.RuneError })
}

func invalid(format string, args ...any) error {
	return message.Errorf(message.Invalid, format, args...)
}

// ReadSecret reads a file that holds one secret key. Space around it is dropped.
func ReadSecret(path string) (Secret, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	const limit = 16 * MaxSecretLength
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, limit), utf.BOMOverride(encoding.Nop.NewDecoder())))
	if err != nil {
		return "", err
	}
	secret := strings.TrimSpace(string(text))
	if secret == "" || len(secret) > MaxSecretLength || !isText(secret) {
		return "", fmt.Errorf("%s must hold a secret key of at most %d bytes on one line, and nothing else", path, MaxSecretLength)
	}
	return Secret(secret), nil
}
