package main

import (
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestASignalThatArrivesTwiceStillStopsInGoodOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals, start, asked := make(chan os.Signal, 2), time.Now(), false
		signals <- syscall.SIGTERM
		signals <- syscall.SIGTERM
		time.AfterFunc(time.Second, func() { signals <- syscall.SIGTERM })
		if awaitSecond(signals, func() { asked = true }); !asked || time.Since(start) != time.Second {
			t.Errorf("it stopped at once after %v; asked to stop before: %v", time.Since(start), asked)
		}
	})
}
