package dedup

import (
	"crypto/sha256"
	"encoding/binary"
)

// Fingerprint stands for the content of a message. Stores keep it, so the way
// it is computed never changes.
type Fingerprint [sha256.Size]byte

// FingerprintOf returns the SHA-256 of parts, each preceded by its length as
// eight big-endian bytes. A nil part is the same as an empty one.
func FingerprintOf(parts ...[]byte) Fingerprint {
	hash := sha256.New()
	var length [8]byte
	for _, part := range parts {
		binary.BigEndian.PutUint64(length[:], uint64(len(part)))
		hash.Write(length[:])
		hash.Write(part)
	}
	var sum Fingerprint
	hash.Sum(sum[:0])
	return sum
}

// Fingerprint covers all of r's Key and Payload. It is what a store uses unless
// its Config gives a narrower function.
func (r Request) Fingerprint() Fingerprint { return FingerprintOf(r.Key, r.Payload) }
