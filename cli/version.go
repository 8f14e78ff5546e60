package cli

import (
	"cmp"
	"fmt"
	"runtime/debug"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/tensor"
)

const modulePath = "github.com/lockstep/lockstep"

// version is what --version prints after the program's name. The two numbers must match across a cluster.
func version(build *debug.BuildInfo) string {
	return fmt.Sprintf("%s (protocol %d, numerics %d)", cmp.Or(release(build), "(devel)"), pb.Protocol, tensor.Numerics)
}

// release is the tag or commit that the go command recorded for Lockstep, even in a plug-in's program.
func release(build *debug.BuildInfo) string {
	if build == nil {
		return ""
	}
	for _, module := range append(build.Deps, &build.Main) {
		if module.Path == modulePath {
			return cmp.Or(module.Replace, module).Version
		}
	}
	return ""
}
