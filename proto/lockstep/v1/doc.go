// Package lockstepv1 is Lockstep's gRPC API and the records that it keeps in etcd.
package lockstepv1

//go:generate buf generate ../.. --template ../../buf.gen.yaml --output ../..

// Protocol is the version of the session between a worker and its coordinator.
// A worker that speaks another is refused.
const Protocol = 1
