package admin

import (
	"math"
	"strconv"
	"time"
)

// Retention returns how long a topic with these settings keeps a message, or 0 for ever.
func Retention(settings map[string]Setting) time.Duration {
	millis, err := strconv.ParseInt(settings["retention.ms"].Value, 10, 64)
	if err != nil || millis < 0 || millis > int64(math.MaxInt64/time.Millisecond) {
		return 0
	}
	return time.Duration(max(millis, 1)) * time.Millisecond
}
