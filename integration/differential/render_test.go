package differential_test

import (
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// renderer turns messages into text in which ids that differ by nature are
// numbered in the order in which they first appear.
type renderer struct {
	prefix  string
	dawn    int64
	aliases map[string]map[string]int
	codes   []string
}

func newRenderer(prefix string, dawn int64) renderer {
	return renderer{prefix: prefix, dawn: dawn, aliases: map[string]map[string]int{"producer": {}, "member": {}, "topic": {}}}
}

func (r *renderer) alias(kind, id string) string {
	known := r.aliases[kind]
	if known[id] == 0 {
		known[id] = len(known) + 1
	}
	return kind + strconv.Itoa(known[id])
}

func (r *renderer) producer(id int64) string {
	if id < 0 {
		return strconv.FormatInt(id, 10)
	}
	return r.alias("producer", strconv.FormatInt(id, 10))
}

// time keeps the times that the stream chose, and hides those from a broker's clock.
func (r *renderer) time(millis int64) string {
	switch since := time.Duration(millis-r.dawn) * time.Millisecond; {
	case millis <= 0:
		return strconv.FormatInt(millis, 10)
	case since >= time.Hour && since < 24*time.Hour:
		return "now"
	default:
		return fmt.Sprintf("dawn%+d", millis-r.dawn)
	}
}

// request shows only the fields that its version carries.
func (r *renderer) request(req kmsg.Request) string {
	sent := kmsg.RequestForKey(req.Key())
	sent.SetVersion(req.GetVersion())
	if err := sent.ReadFrom(req.AppendTo(nil)); err != nil {
		return err.Error()
	}
	return r.value("", reflect.ValueOf(sent))
}

// answer also returns the distinct errors in resp, or NONE.
func (r *renderer) answer(resp kmsg.Response) (text string, codes []string) {
	r.codes = nil
	text = r.value("", reflect.ValueOf(essence(resp, r.prefix)))
	if slices.Sort(r.codes); len(r.codes) == 0 {
		return text, []string{noError}
	}
	return text, slices.Compact(r.codes)
}

var (
	// hidden are prose, addresses, and hints that a broker may leave out.
	hidden = []string{
		"Version", "UnknownTags", "ThrottleMillis", "ErrorMessage", "ErrorRecords", "Documentation",
		"Host", "Port", "ClusterID", "ControllerID", "CurrentLeader", "LogAppendTime", "ReplicaState", "ReplicaDirectoryID",
	}
	// naming are the fields that still mean something next to an error.
	naming = []string{"ErrorCode", "Topic", "Partition", "Group", "Key", "ResourceName", "TransactionalID"}
)

func (r *renderer) fields(v reflect.Value) string {
	code := v.FieldByName("ErrorCode")
	failed := code.IsValid() && code.Int() != 0
	var parts []string
	for field, value := range v.Fields() {
		nested := value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Struct
		if slices.Contains(hidden, field.Name) || failed && !nested && !slices.Contains(naming, field.Name) {
			continue
		}
		if text := r.value(field.Name, value); text != "" {
			parts = append(parts, field.Name+":"+text)
		}
	}
	return "{" + strings.Join(parts, " ") + "}"
}

// value returns "" for what is empty.
func (r *renderer) value(name string, v reflect.Value) string {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return ""
		}
		return r.value(name, v.Elem())
	case reflect.Struct:
		return r.fields(v)
	case reflect.Slice:
		return r.list(name, v)
	case reflect.String:
		return r.word(name, v.String())
	case reflect.Array, reflect.Bool:
		if v.IsZero() {
			return ""
		} else if name == "TopicID" {
			return r.alias("topic", fmt.Sprint(v))
		}
		return fmt.Sprint(v)
	default:
		return r.number(name, v.Int())
	}
}

// list sorts, since the protocol gives the order of topics, partitions and members no meaning.
func (r *renderer) list(name string, v reflect.Value) string {
	switch {
	case v.Len() == 0:
		return ""
	case name == "Records" || name == "RecordBatches":
		return r.batches(v.Bytes(), name == "RecordBatches")
	case v.Type().Elem().Kind() == reflect.Uint8:
		return quote(v.Bytes())
	}
	v = mergeTopics(v)
	items := make([]string, v.Len())
	for i := range items {
		items[i] = r.value(name, v.Index(i))
	}
	slices.Sort(items)
	// What was named twice may be refused once or twice.
	items = slices.CompactFunc(items, func(a, b string) bool { return a == b && strings.Contains(a, "ErrorCode:") })
	return "[" + strings.Join(items, " ") + "]"
}

// mergeTopics joins neighbours that differ only in their partitions. A broker may group those or not.
func mergeTopics(list reflect.Value) reflect.Value {
	kind := list.Type().Elem()
	if kind.Kind() != reflect.Struct || list.Len() != 2 || list.Index(0).FieldByName("ErrorCode").IsValid() {
		return list
	}
	first, second := list.Index(0), list.Index(1)
	for _, name := range []string{"Topic", "TopicID"} {
		if id := first.FieldByName(name); id.IsValid() && !id.Equal(second.FieldByName(name)) {
			return list
		}
	}
	partitions := first.FieldByName("Partitions")
	if !partitions.IsValid() {
		return list
	}
	partitions.Set(reflect.AppendSlice(partitions, second.FieldByName("Partitions")))
	return list.Slice(0, 1)
}

func (r *renderer) word(name, text string) string {
	switch {
	case text == "":
		return ""
	case name == "MemberID" || name == "LeaderID":
		return r.alias("member", text)
	}
	return quote([]byte(strings.TrimPrefix(text, r.prefix)))
}

func (r *renderer) number(name string, n int64) string {
	switch {
	case name == "ErrorCode" && n == 0:
		return ""
	case name == "ErrorCode":
		r.codes = append(r.codes, kerr.TypedErrorForCode(int16(n)).Message)
		return r.codes[len(r.codes)-1]
	case strings.HasPrefix(name, "ProducerID"):
		return r.producer(n)
	case strings.HasSuffix(name, "Timestamp"):
		return r.time(n)
	}
	return strconv.FormatInt(n, 10)
}

func quote(bytes []byte) string {
	switch {
	case bytes == nil:
		return "null"
	case len(bytes) > 60:
		return fmt.Sprintf("<%d bytes, CRC %08x>", len(bytes), crc32.ChecksumIEEE(bytes))
	}
	return strconv.Quote(string(bytes))
}
