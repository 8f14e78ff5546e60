package dashboard

import (
	"crypto/sha256"
	"crypto/subtle"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"strings"

	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/internal/trust"
)

// keyPrefix lets a person, and the form, tell the dashboard's key from the token.
const keyPrefix = "dash-"

// Key returns the dashboard's key. The token lets its holder run code on workers, so it must never cross plain HTTP.
func Key(key *trust.Key) string { return keyPrefix + key.Derive("dashboard key") }

// access is what a route asks of its caller.
type access int

const (
	keyInHeader access = iota
	keyInForm
	// A browser sends its cookies to every port of a host, and on other sites' behalf. So the cookie
	// opens only the page's own files, and the page keeps the key where no other origin can read it.
	cookieOrKey
	nothing
)

type gate struct {
	token, key string
	short      bool
	cookie     http.Cookie
}

func newGate(token string, key *trust.Key) gate {
	return gate{token: token, key: Key(key), short: key.Short(), cookie: http.Cookie{
		// Clusters on one host must not replace each other's.
		Name: "lockstep-" + key.Derive("dashboard cookie name")[:8], Value: key.Derive("dashboard cookie"),
		Path: "/", MaxAge: 30 * 24 * 60 * 60, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	}}
}

func same(given, secret string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// accepts takes the token too from this machine. Refusing it from others keeps anyone from making a habit of sending it.
func (g *gate) accepts(r *http.Request, given string) bool {
	given = strings.TrimSpace(given)
	if rpc.IsLoopback(r.RemoteAddr) {
		return same(given, g.key) || same(given, g.token)
	}
	return same(given, g.key) && !g.short
}

func (g *gate) admits(r *http.Request, needs access) bool {
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	switch {
	case needs == nothing, strings.EqualFold(scheme, "Bearer") && g.accepts(r, bearer):
		return true
	case needs == keyInForm:
		return g.accepts(r, r.FormValue("key"))
	case needs == cookieOrKey:
		cookie, err := r.Cookie(g.cookie.Name)
		return err == nil && same(cookie.Value, g.cookie.Value) && (!g.short || rpc.IsLoopback(r.RemoteAddr))
	}
	return false
}

func (g *gate) guard(needs access, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if g.admits(r, needs) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Bearer realm="Lockstep"`)
		if !strings.Contains(r.Header.Get("Accept"), "text/html") {
			http.Error(w, "send `Authorization: Bearer KEY`, with the key that `coord token --dashboard-key` prints", http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(http.StatusUnauthorized)
		_ = form.Execute(w, map[string]any{
			"Style": template.CSS(formStyle), "Prefix": keyPrefix, "Here": rpc.IsLoopback(r.RemoteAddr), "Tried": r.FormValue("key") != "",
		})
	}
}

// enter hands the page its key in the fragment, which a browser does not send on.
func (g *gate) enter(w http.ResponseWriter, _ *http.Request) {
	http.SetCookie(w, &g.cookie)
	// http.Redirect would make the address absolute, which is wrong behind a proxy that adds a prefix.
	w.Header().Set("Location", "./#key="+g.key)
	w.WriteHeader(http.StatusSeeOther)
}

// The form that asks for the key is a refusal, so it can load no file.
var (
	//go:embed form.html
	formText string
	//go:embed form.css
	formStyle string

	form          = template.Must(template.New("form").Parse(formText))
	formStyleHash = sha256.Sum256([]byte(formStyle))
	contentPolicy = "default-src 'self'; img-src 'self' data:; style-src 'self' 'sha256-" + base64.StdEncoding.EncodeToString(formStyleHash[:]) +
		"'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
