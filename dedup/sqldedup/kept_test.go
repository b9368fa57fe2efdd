package sqldedup

import "testing"

func TestStrideFollowsTheSizeOfRows(t *testing.T) {
	var s stride
	for _, page := range []struct {
		what             string
		rows, size, want int
	}{
		{"no rows", 0, 0, firstStride},
		{"a full page of small rows", firstStride, 100, 2 * firstStride},
		{"a short queue of empty rows", 1, 0, 2 * firstStride},
		{"large rows", 4, pageBytes, 5},
		{"one row above the limit", 1, 2 * pageBytes, 1},
		{"a small row again", 1, 100, 2},
	} {
		if s.learn(page.rows, page.size); s.rows() != page.want {
			t.Fatalf("after %s it asks for %d rows, want %d", page.what, s.rows(), page.want)
		}
	}
}
