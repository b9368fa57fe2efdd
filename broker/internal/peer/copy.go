package peer

import "github.com/onceward/onceward/internal/wire"

// CopyKey is a Call to any replica, for batches with which to mend a damaged log.
const CopyKey = wire.FirstPrivateKey + 64
