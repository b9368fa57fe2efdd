//go:build !linux && !darwin

package disk

func (v *Volume) measure() {}
