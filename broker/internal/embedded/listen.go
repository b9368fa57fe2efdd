package embedded

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"

	"github.com/onceward/onceward/internal/wire"
)

func wildcard(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsUnspecified()
}

// resolveListen finds what each address of Listen binds. One without a host is on loopback.
func (c *Config) resolveListen(p *problems) (binds []netip.AddrPort) {
	for i, text := range c.Listen {
		host, port, err := wire.SplitAddr(text)
		if host == "" || host == "localhost" {
			host = "127.0.0.1"
		}
		var addr *net.TCPAddr
		if err == nil {
			addr, err = net.ResolveTCPAddr("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
		}
		p.check(err == nil, fmt.Sprintf("Listen[%d] is %q, and must be a host of this machine and a port, such as 127.0.0.1:9092: %v", i, text, err))
		binds = append(binds, netip.AddrPortFrom(addr.AddrPort().Addr().Unmap(), uint16(port)))
	}
	return binds
}

// bind opens the port of the i'th node in this process.
func (c *Cluster) bind(i int, addr netip.AddrPort) error {
	site := &c.Sites[i]
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	if err != nil {
		return fmt.Errorf("node %d needs another address to listen on, or this one set free: %w", site.ID, err)
	}
	site.Listener = listener
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	local, known := addr.Addr().String(), ""
	if addr.Addr().IsUnspecified() {
		if local = "127.0.0.1"; len(c.Config.Advertise) == 0 {
			if known, err = os.Hostname(); err != nil {
				return fmt.Errorf("set broker.Config.Advertise, as this machine has no name to give to clients: %w", err)
			}
		}
	}
	c.place(i, net.JoinHostPort(local, port), net.JoinHostPort(cmp.Or(known, local), port))
	return nil
}

// place notes how this process reaches its i'th node, and how clients do unless Advertise says.
func (c *Cluster) place(i int, local, known string) {
	site := &c.Sites[i]
	if site.addr = known; len(c.Config.Advertise) > 0 {
		site.addr = c.Config.Advertise[i]
	}
	c.routes[site.ID] = local
}
