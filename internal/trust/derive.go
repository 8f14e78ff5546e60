package trust

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
)

// Derive returns a secret of 128 bits for a lesser purpose. Neither the token nor another purpose's secret follows from it.
func (k *Key) Derive(purpose string) string {
	mac := hmac.New(sha256.New, k.certificate.PrivateKey.(ed25519.PrivateKey).Seed())
	mac.Write([]byte(purpose))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// Short reports whether the token is too easy to guess for use off loopback.
func (k *Key) Short() bool { return k.short }
