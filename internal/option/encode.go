package option

import (
	"encoding/json"
	"reflect"
	"strconv"
)

// encoder is the counterpart of a type's own DecodeOption.
type encoder interface{ EncodeOption() any }

// Encode returns v as plain data that shares nothing with it, and that Decode
// reads back. A struct yields every option but nil ones and empty ones tagged
// omitempty, so equal settings give equal data however they were spelled.
// A type with a spelling of its own implements EncodeOption() any.
func Encode(v any) any {
	value := reflect.ValueOf(v)
	if v == nil || value.Kind() == reflect.Pointer && value.IsNil() {
		return nil
	}
	switch v := v.(type) {
	case encoder:
		return Encode(v.EncodeOption())
	case json.Number:
		return parseNumber(v)
	}
	switch kind := value.Kind(); {
	case kind == reflect.Pointer:
		return Encode(value.Elem().Interface())
	case kind == reflect.Struct:
		return encodeStruct(value)
	case kind == reflect.Map:
		plain := make(map[string]any, value.Len())
		for key, element := range value.Seq2() {
			plain[key.String()] = Encode(element.Interface())
		}
		return plain
	case kind == reflect.Slice || kind == reflect.Array:
		plain := make([]any, value.Len())
		for i := range plain {
			plain[i] = Encode(value.Index(i).Interface())
		}
		return plain
	case kind == reflect.String:
		return value.String()
	case kind == reflect.Bool:
		return value.Bool()
	case value.CanInt():
		return value.Int()
	case value.CanUint():
		return parseNumber(json.Number(strconv.FormatUint(value.Uint(), 10)))
	case value.CanFloat(): // through its shortest spelling, so that float32(0.1) reads 0.1
		float, _ := strconv.ParseFloat(strconv.FormatFloat(value.Float(), 'g', -1, value.Type().Bits()), 64)
		return float
	}
	return v
}

func encodeStruct(value reflect.Value) map[string]any {
	plain := map[string]any{}
	for _, f := range fields(value.Type()) {
		member := value.FieldByIndex(f.Index)
		isList := member.Kind() == reflect.Slice || member.Kind() == reflect.Map
		if f.omitEmpty && (member.IsZero() || isList && member.Len() == 0) {
			continue
		}
		if encoded := Encode(member.Interface()); encoded != nil {
			plain[f.key] = encoded
		}
	}
	return plain
}

// parseNumber picks the first of int64, uint64 and float64 that holds the number.
func parseNumber(text json.Number) any {
	if signed, err := text.Int64(); err == nil {
		return signed
	}
	if unsigned, err := strconv.ParseUint(text.String(), 10, 64); err == nil {
		return unsigned
	}
	float, _ := text.Float64()
	return float
}
