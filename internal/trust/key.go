// Package trust guards every port of a cluster with the cluster's token.
//
// All who know the token derive the same key pair from it, and each connection
// starts with a mutual TLS 1.3 handshake that proves both ends hold that key.
// The token never travels, and there are no certificate files.
package trust

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"math/big"
	"net"
	"time"
	"unicode/utf8"
)

const (
	// minTokenLength holds off loopback, where anyone can fetch the public key and try guesses against it.
	minTokenLength = 16
	// stretchRounds slows each such guess, and costs an honest process about a millisecond, once.
	stretchRounds = 8192
	// subject tells a Lockstep port with another token from some other TLS server.
	subject = "lockstep"
)

var (
	// ErrWrongToken means that the other end is Lockstep, with another token.
	ErrWrongToken = errors.New("wrong token: give both ends the same one, in LOCKSTEP_TOKEN or --token-file")
	// ErrShortToken means that the token is too easy to guess for use off loopback.
	ErrShortToken = fmt.Errorf("the token is too short for use off loopback: set LOCKSTEP_TOKEN to %d or more random characters on every machine", minTokenLength)
	// errNotLockstep means that something answered, but not the Lockstep port that was wanted.
	errNotLockstep = errors.New("the answer is not from the Lockstep port that was expected: check the address")
)

// NewToken returns a random token of 128 bits or more.
func NewToken() string { return rand.Text() }

// Key proves knowledge of a token. It is safe for concurrent use.
type Key struct {
	public      ed25519.PublicKey
	certificate tls.Certificate
	short       bool
}

// NewKey derives the key of a token.
func NewKey(token string) (*Key, error) {
	if token == "" {
		return nil, errors.New("the token is empty: set LOCKSTEP_TOKEN or --token-file")
	}
	seed, err := pbkdf2.Key(sha256.New, token, []byte("lockstep cluster key 1"), stretchRounds, ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("deriving a key from the token: %w", err)
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	// Only the key is ever checked, so these dates bind no clock.
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: subject},
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, fmt.Errorf("making a certificate from the token: %w", err)
	}
	return &Key{
		public:      public,
		certificate: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private},
		short:       utf8.RuneCountInString(token) < minTokenLength,
	}, nil
}

// config serves both ends. TLS proves that the peer holds the key in its
// certificate; handshake then checks that the key is ours.
func (k *Key) config(channels ...string) *tls.Config {
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{k.certificate},
		ClientAuth:                  tls.RequireAnyClientCert,
		InsecureSkipVerify:          true, //nolint:gosec // the key is pinned; there is no chain or host name
		NextProtos:                  channels,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
}

// handshake returns the agreed channel once the peer has proved that it knows the token.
// The key is checked afterwards because an alert in mid-flight deadlocks a connection that has no buffer.
func (k *Key) handshake(conn *tls.Conn) (channel string, err error) {
	if err := conn.Handshake(); err != nil {
		if isForeign(err) {
			return "", fmt.Errorf("%w (%w)", errNotLockstep, err)
		}
		return "", err
	}
	state := conn.ConnectionState()
	peer := state.PeerCertificates[0]
	switch {
	case peer.Subject.CommonName != subject || state.NegotiatedProtocol == "":
		return "", errNotLockstep
	case !k.public.Equal(peer.PublicKey):
		return "", ErrWrongToken
	}
	return state.NegotiatedProtocol, nil
}

// isForeign reports whether the peer does not speak TLS, or refused our version or channel with an alert.
func isForeign(err error) bool {
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return true
	}
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}
