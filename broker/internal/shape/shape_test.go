package shape

import (
	"errors"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// fill gives each list two elements, and each string and record batch some bytes.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0))
		fill(v.Index(1))
	case reflect.Struct:
		for _, part := range v.Fields() {
			if part.Type() != reflect.TypeFor[kmsg.Tags]() {
				fill(part)
			}
		}
	default:
		alter(v)
	}
}

// elements counts in a decoded request.
func elements(v reflect.Value) (n int) {
	switch {
	case v.Kind() == reflect.Slice && v.Type() != reflect.TypeFor[[]byte]():
		for i := range v.Len() {
			n += 1 + elements(v.Index(i))
		}
	case v.Kind() == reflect.Struct:
		for _, part := range v.Fields() {
			n += elements(part)
		}
	case v.Kind() == reflect.Pointer:
		return elements(v.Elem())
	}
	return n
}

func eachVersion(visit func(key, version int16, body []byte)) {
	for key := range int16(kmsg.MaxKey + 1) {
		req := kmsg.RequestForKey(key)
		if req == nil {
			continue
		}
		fill(reflect.ValueOf(req).Elem())
		for version := range req.MaxVersion() + 1 {
			req.SetVersion(version)
			visit(key, version, req.AppendTo(nil))
		}
	}
}

func decode(key, version int16, body []byte) (count int, err error) {
	req := kmsg.RequestForKey(key)
	req.SetVersion(version)
	err = req.ReadFrom(body)
	return elements(reflect.ValueOf(req)), err
}

func TestEveryRequestThatKmsgKnows(t *testing.T) {
	eachVersion(func(key, version int16, body []byte) {
		name, s := kmsg.NameForKey(key), Of(key, version)
		want, err := decode(key, version, body)
		if err != nil {
			t.Fatalf("%s %d: %v", name, version, err)
		}
		got, err := s.Count(body, 1<<20, 0)
		if err != nil || got < want || got > want && !s.flexible {
			t.Errorf("%s %d: counted %d of %d: %v", name, version, got, want, err)
		}
		if len(body) > 0 {
			if _, err := s.Count(body[:len(body)-1], 1<<20, 0); !errors.Is(err, errCutShort) {
				t.Errorf("%s %d: the last byte is not missed: %v", name, version, err)
			}
		}
		if _, err := s.Count(body, want-1, 0); err == nil {
			t.Errorf("%s %d: passed with a limit of %d", name, version, want-1)
		}
	})
}

// What passes the count must not make kmsg allocate more elements, even if kmsg then fails.
func FuzzCount(f *testing.F) {
	shapes := map[[2]int16]*Shape{}
	eachVersion(func(key, version int16, body []byte) {
		shapes[[2]int16{key, version}] = Of(key, version)
		f.Add(key, version, body)
	})
	f.Fuzz(func(t *testing.T, key, version int16, body []byte) {
		s := shapes[[2]int16{key, version}]
		if s == nil {
			return
		}
		if counted, err := s.Count(body, 1000, 0); err == nil {
			if decoded, _ := decode(key, version, body); decoded > counted {
				t.Fatalf("counted %d, and kmsg made %d", counted, decoded)
			}
		}
	})
}
