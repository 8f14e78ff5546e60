//go:build !linux

package allreduce

import "net"

func (s *socket) setQuiet(bool)       {}
func (s *socket) stopPacing(net.Addr) {}
