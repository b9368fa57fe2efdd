package embedded_test

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/broker/internal/gate"
)

func TestStrangersAtThePeersAddressesDoNotEndAStartingNode(t *testing.T) {
	simulate(t, -1, func(r *rig) {
		r.cutPower(1, 2, 3)
		withoutTheSecret, err := gate.New(gate.Config{}, gate.Placement{})
		r.must(err)
		var strangers sync.WaitGroup
		for _, id := range []int32{2, 3} {
			host := r.network.Boot(addrOf(id))
			r.hosts[id] = host
			strangers.Go(func() {
				for socket, err := host.Accept(); err == nil; socket, err = host.Accept() {
					_, _ = withoutTheSecret.Door(id, nil).Admit(socket)
					_ = socket.Close()
				}
			})
		}
		r.boot(1)
		time.Sleep(sessionTimeout) // of simulated time
		r.hosts[2].Kill()
		r.hosts[3].Kill()
		strangers.Wait()
		if synctest.Wait(); !strings.Contains(r.log.String(), "different cluster secrets") {
			r.Error("the node does not say why it waits")
		}
		r.boot(2, 3)
		r.settle()
	})
}
