//go:build linux || darwin

package disk

import "syscall"

func (v *Volume) measure() {
	var stat syscall.Statfs_t
	if syscall.Statfs(v.Path, &stat) == nil {
		block := uint64(stat.Bsize)
		v.Total, v.Usable = int64(stat.Blocks*block), int64(stat.Bavail*block)
	}
}
