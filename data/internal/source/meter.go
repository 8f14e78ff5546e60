package source

import (
	"context"
	"io"
)

// Meter is told how many of a file's stored bytes have been read. It may be called from several goroutines.
type Meter func(path string, offset int64)

type meterKey struct{}

// WithMeter returns a context under which reads are reported to m.
func WithMeter(ctx context.Context, m Meter) context.Context {
	return context.WithValue(ctx, meterKey{}, m)
}

// Report tells the context's Meter, if it has one.
func Report(ctx context.Context, path string, offset int64) {
	if m, ok := ctx.Value(meterKey{}).(Meter); ok {
		m(path, offset)
	}
}

type meteredReader struct {
	r      io.Reader
	report func(offset int64)
	offset int64
}

func metered(ctx context.Context, path string, r io.Reader) io.Reader {
	return &meteredReader{r: r, report: func(offset int64) { Report(ctx, path, offset) }}
}

func (m *meteredReader) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	m.offset += int64(n)
	m.report(m.offset)
	return n, err
}
