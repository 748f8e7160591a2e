package console

import (
	"context"
	"net/http"

	"github.com/keelmq/keelmq/acl"
)

type accountKey struct{}

// Login returns the credentials in a request's basic authentication, if they are
// those of a monitor or an admin. Otherwise it has answered the request, but with
// no challenge: a browser that answered one would go on adding the credentials by
// itself, also to the requests that other sites cause.
func Login(gate *acl.Gate, w http.ResponseWriter, r *http.Request) (account acl.Credentials, ok bool) {
	key, secret, given := r.BasicAuth()
	if !given {
		http.Error(w, "this needs the access key and the secret key of an account, as basic authentication", http.StatusUnauthorized)
		return account, false
	}
	account = acl.Credentials{AccessKey: key, SecretKey: acl.Secret(secret)}
	who, err := gate.Login(account)
	switch {
	case err != nil:
		http.Error(w, "the access key or the secret key is wrong", http.StatusUnauthorized)
	case gate.Refuse(who.Needs(acl.Monitor)) != nil:
		http.Error(w, "this account is neither a monitor nor an admin", http.StatusForbidden)
	default:
		ok = true
	}
	return account, ok
}

// Vouched reports whether the node's accounts are current enough for a request that
// is to pass Login next, if there are any. Otherwise it has answered the request.
func Vouched(gate *acl.Gate, w http.ResponseWriter, r *http.Request) bool {
	key, _, _ := r.BasicAuth()
	_, err := gate.Vouch(gate.Admin.IsSet() && key == gate.Admin.AccessKey) // Login needs a monitor in any case
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
	return err == nil
}

func (a api) loggedIn(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !Vouched(a.Gate, w, r) {
			return
		}
		var account acl.Credentials
		if a.Gate.HasAccounts() {
			var ok bool
			if account, ok = Login(a.Gate, w, r); !ok {
				return
			}
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), accountKey{}, account)))
	}
}

func accountOf(r *http.Request) acl.Credentials {
	account, _ := r.Context().Value(accountKey{}).(acl.Credentials) // loggedIn has put it there
	return account
}
