// Package logs gives every process's log the same form.
package logs

import (
	"cmp"
	"errors"
	"io"
	"os"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// variable holds the format, so that the workers of a local run inherit it.
const variable = "LOCKSTEP_LOG_FORMAT"

// Format is the value of --log-format, for this process and those that it starts.
type Format struct{}

// Set implements pflag.Value.
func (Format) Set(name string) error {
	if name != "text" && name != "json" {
		return errors.New("give text or json")
	}
	return os.Setenv(variable, name)
}

func (Format) String() string { return cmp.Or(os.Getenv(variable), "text") }

// Type implements pflag.Value.
func (Format) Type() string { return "format" }

// IsJSON reports whether each entry is a JSON object.
func IsJSON() bool { return Format{}.String() == "json" }

// New returns a logger that writes one line to w for each entry at or above level.
func New(w io.Writer, level zapcore.Level) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	if IsJSON() {
		config := zap.NewProductionEncoderConfig()
		config.TimeKey, config.EncodeTime = "time", zapcore.RFC3339NanoTimeEncoder
		encoder = zapcore.NewJSONEncoder(config)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(w)), level))
}
