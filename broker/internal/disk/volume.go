package disk

// Volume says where a file system is and how large. Sizes that are unknown are -1.
type Volume struct {
	Path          string
	Total, Usable int64
}

// VolumeOf knows nothing of a simulated file system.
func VolumeOf(fs FS) Volume {
	v := Volume{Path: "/", Total: -1, Usable: -1}
	if dir, ok := fs.(Dir); ok {
		v.Path = string(dir)
		v.measure()
	}
	return v
}
