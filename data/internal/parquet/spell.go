package parquet

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math/big"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// spelling appends the text of a value that is not null.
type spelling func(dst []byte, v parquet.Value) []byte

const (
	secondsPerDay = 24 * 60 * 60
	// julianEpoch is the Julian day of 1970-01-01.
	julianEpoch = 2440588
	// maxScale is that of the widest decimals, of 256 bits.
	maxScale = 76
)

// speller returns how a column is spelled, or else what is wrong with it.
func speller(c *parquet.Column) (spell spelling, problem string) {
	if !c.Leaf() || c.Repeated() {
		return nil, "is nested (a list, map or struct)"
	}
	var logical any
	if t := c.Type().LogicalType(); t != nil {
		logical = t.Value
	}
	switch t := logical.(type) {
	case nil, *format.StringType, *format.EnumType, *format.JsonType:
		spell = plain[c.Type().Kind()]
	case *format.NullType:
		spell = func(dst []byte, _ parquet.Value) []byte { return dst }
	case *format.IntType:
		if spell = signed; !t.IsSigned {
			spell = unsigned
		}
	case *format.UUIDType:
		spell = uuid
	case *format.DateType:
		spell = func(dst []byte, v parquet.Value) []byte {
			return time.Unix(whole(v)*secondsPerDay, 0).UTC().AppendFormat(dst, time.DateOnly)
		}
	case *format.TimestampType:
		spell = timestamp(t.Unit)
	case *format.DecimalType:
		if t.Scale >= 0 && t.Scale <= maxScale {
			spell = decimal(int(t.Scale))
		}
	}
	if spell == nil {
		return nil, fmt.Sprintf("has the type %v, which cannot be read", c.Type())
	}
	return spell, ""
}

// plain spells columns that have no logical type. A fixed-length array means nothing without one.
var plain = map[parquet.Kind]spelling{
	parquet.Boolean: func(dst []byte, v parquet.Value) []byte { return strconv.AppendBool(dst, v.Boolean()) },
	parquet.Int32:   signed,
	parquet.Int64:   signed,
	parquet.Int96: func(dst []byte, v parquet.Value) []byte { // Spark's timestamps: nanoseconds, then a Julian day
		words := v.Int96()
		return appendTime(dst, time.Unix((int64(words[2])-julianEpoch)*secondsPerDay, int64(words[1])<<32|int64(words[0])))
	},
	parquet.Float: func(dst []byte, v parquet.Value) []byte {
		return strconv.AppendFloat(dst, float64(v.Float()), 'g', -1, 32)
	},
	parquet.Double:    func(dst []byte, v parquet.Value) []byte { return strconv.AppendFloat(dst, v.Double(), 'g', -1, 64) },
	parquet.ByteArray: func(dst []byte, v parquet.Value) []byte { return append(dst, bytes.TrimSpace(v.ByteArray())...) },
}

func whole(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func signed(dst []byte, v parquet.Value) []byte { return strconv.AppendInt(dst, whole(v), 10) }

func unsigned(dst []byte, v parquet.Value) []byte {
	if v.Kind() == parquet.Int32 {
		return strconv.AppendUint(dst, uint64(v.Uint32()), 10)
	}
	return strconv.AppendUint(dst, v.Uint64(), 10)
}

func uuid(dst []byte, v parquet.Value) []byte {
	for i, b := range v.ByteArray() {
		if i == 4 || i == 6 || i == 8 || i == 10 {
			dst = append(dst, '-')
		}
		dst = hex.AppendEncode(dst, []byte{b})
	}
	return dst
}

func appendTime(dst []byte, t time.Time) []byte { return t.UTC().AppendFormat(dst, time.RFC3339Nano) }

func timestamp(unit format.TimeUnit) spelling {
	perSecond := int64(1e9)
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		perSecond = 1e3
	case *format.MicroSeconds:
		perSecond = 1e6
	}
	return func(dst []byte, v parquet.Value) []byte {
		return appendTime(dst, time.Unix(v.Int64()/perSecond, v.Int64()%perSecond*(1e9/perSecond)))
	}
}

func decimal(scale int) spelling {
	var unscaled, wrap big.Int
	var value big.Rat
	divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return func(dst []byte, v parquet.Value) []byte {
		if kind := v.Kind(); kind == parquet.Int32 || kind == parquet.Int64 {
			unscaled.SetInt64(whole(v))
		} else if stored := v.ByteArray(); unscaled.SetBytes(stored).Sign() > 0 && stored[0] >= 0x80 { // two's complement
			unscaled.Sub(&unscaled, wrap.Lsh(big.NewInt(1), uint(8*len(stored))))
		}
		return append(dst, value.SetFrac(&unscaled, divisor).FloatString(scale)...)
	}
}
