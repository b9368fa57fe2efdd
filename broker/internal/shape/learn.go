package shape

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Of learns a layout from kmsg, whose structs have their fields in wire order
// but do not say which versions have them. So it changes one field at a time,
// and sees where the encoding changes.
func Of(key, version int16) *Shape {
	req := kmsg.RequestForKey(key)
	req.SetVersion(version)
	return &Shape{req.IsFlexible(), probe{req}.describe(reflect.ValueOf(req).Elem())}
}

type probe struct{ req kmsg.Request }

// describe takes a value within the request, which is on the wire.
func (p probe) describe(v reflect.Value) field {
	switch t := v.Type(); {
	case t.Kind() == reflect.String, t == reflect.TypeFor[*string]():
		return field{kind: text}
	case t == reflect.TypeFor[[]byte]():
		return field{kind: blob}
	case t.Kind() == reflect.Slice:
		alter(v)
		return field{kind: list, parts: []field{p.describe(v.Index(0))}}
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		return field{kind: optional, parts: []field{p.describe(v.Elem())}}
	case t.Kind() != reflect.Struct:
		return field{kind: fixed, size: int(t.Size())}
	}
	f := field{kind: record}
	tags := v.FieldByName("UnknownTags")
	for i := range v.NumField() {
		part := v.Field(i)
		if part.Type() == reflect.TypeFor[kmsg.Tags]() || i == 0 && v.Type() == reflect.TypeOf(p.req).Elem() { // the first is the version
			continue
		}
		// What shows only from the record's tags onward is a tagged field.
		if at := p.position(part); at >= 0 && (!p.req.IsFlexible() || at < p.position(tags)) {
			f.parts = append(f.parts, p.describe(part))
		}
	}
	return f
}

// position returns where the encoding first depends on v, or -1 if it does not.
func (p probe) position(v reflect.Value) int {
	before, was := p.req.AppendTo(nil), reflect.New(v.Type()).Elem()
	was.Set(v)
	alter(v)
	after := p.req.AppendTo(nil)
	v.Set(was)
	for i := range min(len(before), len(after)) {
		if before[i] != after[i] {
			return i
		}
	}
	return -1
}

// alter gives v another value, and writes to nothing that it pointed to. A list gets one more element.
func alter(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(!v.Bool())
	case reflect.String:
		v.SetString(v.String() + "x")
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		alter(v.Elem())
	case reflect.Array:
		alter(v.Index(0))
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), v.Len()+1, v.Len()+1))
		if element, ok := reflect.TypeAssert[interface{ Default() }](v.Index(0).Addr()); ok {
			element.Default()
		}
	case reflect.Struct:
		if tags, ok := reflect.TypeAssert[*kmsg.Tags](v.Addr()); ok {
			tags.Set(1<<20, nil)
			return
		}
		for _, part := range v.Fields() {
			alter(part)
		}
	case reflect.Float64:
		v.SetFloat(v.Float() + 1)
	case reflect.Uint8, reflect.Uint16, reflect.Uint32:
		v.SetUint(v.Uint() + 1)
	default:
		v.SetInt(v.Int() + 1)
	}
}
