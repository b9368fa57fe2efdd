package dedup

import "encoding/hex"

// IdempotencyKey is what a store gives a handler to pass on to an outside system:
// 32 hexadecimal digits that depend only on the store's name and the message's
// scope and id. Those systems keep it, so the way it is computed never changes.
func IdempotencyKey(store, scope, id string) string {
	sum := FingerprintOf([]byte(store), []byte(scope), []byte(id))
	return hex.EncodeToString(sum[:16])
}
