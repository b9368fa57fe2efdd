package record

import "encoding/binary"

// FoldEpochs combines each batch's CRC with its leader epoch, by exclusive or.
// A second call takes that back, unless the epoch has changed in between: the
// CRC is then wrong. Of the last batch, the header is enough.
func FoldEpochs(batches []byte) {
	for len(batches) >= HeaderSize {
		size, err := Size(batches)
		if err != nil {
			return
		}
		binary.BigEndian.PutUint32(batches[atCRC:], binary.BigEndian.Uint32(batches[atCRC:])^binary.BigEndian.Uint32(batches[atLeaderEpoch:]))
		batches = batches[min(size, len(batches)):]
	}
}
