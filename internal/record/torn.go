package record

import (
	"encoding/binary"
	"hash/crc32"
)

// EndsEarly takes bytes that stop short of the length which their header states.
// It reports whether they hold the whole batch even so: the length is then
// damaged, and the write was not torn.
func EndsEarly(buf []byte) bool {
	if len(buf) < HeaderSize {
		return false
	}
	stated, sum := binary.BigEndian.Uint32(buf[atCRC:]), Batch(buf[:HeaderSize]).checksum()
	for at := HeaderSize; sum != stated && at < len(buf); at++ {
		sum = crc32.Update(sum, castagnoli, buf[at:at+1])
	}
	return sum == stated
}
