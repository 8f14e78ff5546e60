package trust

import healthpb "google.golang.org/grpc/health/grpc_health_v1"

// Announce makes the port's health service report a service as serving, until withdraw is called.
func (p *Port) Announce(service string) (withdraw func()) {
	p.health.SetServingStatus(service, healthpb.HealthCheckResponse_SERVING)
	return func() { p.health.SetServingStatus(service, healthpb.HealthCheckResponse_NOT_SERVING) }
}
