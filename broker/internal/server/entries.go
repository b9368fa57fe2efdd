package server

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/shape"
	"github.com/onceward/onceward/internal/wire"
)

// maxEntries has room for every partition, each in a topic of its own, twice over.
const maxEntries = 4 * controller.MaxPartitions

// shapes has that of each served version, by key. Each is learned at its first use.
var shapes = func() (all [kmsg.MaxKey + 1][]func() *shape.Shape) {
	for _, api := range served {
		for version := int16(len(all[api.key])); version <= api.highest; version++ {
			all[api.key] = append(all[api.key], sync.OnceValue(func() *shape.Shape { return shape.Of(api.key, version) }))
		}
	}
	return all
}()

// entries counts the topics, partitions, groups and other things that a body
// names, before it is decoded. Each costs far more to hold and answer than to ask.
func entries(req kmsg.Request, body []byte) (int, error) {
	key, perNull := req.Key(), 0
	switch {
	case key >= wire.FirstPrivateKey: // from a peer
		return 0, nil
	case key == kmsg.OffsetFetch.Int16(): // where a null list asks for all of a group's offsets
		perNull = maxEntries / 256
	}
	return shapes[key][req.GetVersion()]().Count(body, maxEntries, perNull)
}
