package option

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// decoder is implemented, on its pointer, by a type with a spelling of its own.
type decoder interface{ DecodeOption(value any) error }

// Decode stores plain data in *into, over the defaults that are already there.
// It refuses unknown keys, wrong types and values out of range. nil keeps a
// default, a list or map replaces it, and a field of type any stays plain data.
func Decode(value any, into any) error {
	return decode(value, reflect.ValueOf(into).Elem(), "")
}

func decode(value any, into reflect.Value, tag reflect.StructTag) error {
	if value == nil {
		return nil
	}
	if custom, ok := into.Addr().Interface().(decoder); ok {
		return custom.DecodeOption(value)
	}
	switch kind := into.Kind(); {
	case kind == reflect.Interface:
		if plain := Encode(value); plain != nil {
			into.Set(reflect.ValueOf(plain))
		}
		return nil
	case kind == reflect.Pointer:
		fresh := reflect.New(into.Type().Elem())
		if !into.IsNil() {
			fresh.Elem().Set(into.Elem())
		}
		into.Set(fresh)
		return decode(value, fresh.Elem(), tag)
	case kind == reflect.Struct:
		return decodeStruct(value, into)
	case kind == reflect.Map:
		return decodeMap(value, into, tag)
	case kind == reflect.Slice || kind == reflect.Array:
		return decodeList(value, into, tag)
	case kind == reflect.String:
		return decodeString(value, into, tag)
	case kind == reflect.Bool:
		truth, ok := value.(bool)
		if !ok {
			return mismatch("true or false", value)
		}
		into.SetBool(truth)
		return nil
	case into.CanInt() || into.CanUint() || into.CanFloat():
		return decodeNumber(value, into, tag)
	}
	return fmt.Errorf("an option cannot have the Go type %s", into.Type())
}

// field is a struct field that is an option.
type field struct {
	reflect.StructField
	key       string
	omitEmpty bool
}

// fields lists a struct's options, those of embedded structs included.
func fields(t reflect.Type) []field {
	var list []field
	for _, f := range reflect.VisibleFields(t) {
		key, flags, _ := strings.Cut(f.Tag.Get("json"), ",")
		if !f.IsExported() || key == "-" || f.Anonymous && key == "" {
			continue
		}
		if key == "" {
			key = strings.ToLower(f.Name)
		}
		list = append(list, field{f, key, strings.Contains(flags, "omit")})
	}
	return list
}

func decodeStruct(value any, into reflect.Value) error {
	options := fields(into.Type())
	keys := make([]string, len(options))
	for i, f := range options {
		keys[i] = f.key
	}
	given, ok := value.(map[string]any)
	if !ok {
		return mismatch(fmt.Sprintf("a map with keys among {%s}", strings.Join(keys, ", ")), value)
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		i := slices.Index(keys, key)
		if i < 0 {
			return At(key, Unknown("key", key, keys))
		}
		if err := decode(given[key], into.FieldByIndex(options[i].Index), options[i].Tag); err != nil {
			return At(key, err)
		}
	}
	return nil
}

func decodeMap(value any, into reflect.Value, tag reflect.StructTag) error {
	given, ok := value.(map[string]any)
	if !ok {
		return mismatch("a map such as {key: value}", value)
	}
	result := reflect.MakeMap(into.Type())
	for _, key := range slices.Sorted(maps.Keys(given)) {
		element := reflect.New(into.Type().Elem()).Elem()
		if err := decode(given[key], element, tag); err != nil {
			return At(key, err)
		}
		result.SetMapIndex(reflect.ValueOf(key).Convert(into.Type().Key()), element)
	}
	into.Set(result)
	return nil
}

func decodeList(value any, into reflect.Value, tag reflect.StructTag) error {
	if reflect.TypeOf(value).Kind() != reflect.Slice {
		return mismatch("a list in [brackets]", value)
	}
	given, _ := Encode(value).([]any)
	if into.Kind() == reflect.Slice {
		into.Set(reflect.MakeSlice(into.Type(), len(given), len(given)))
	} else if len(given) != into.Len() {
		return fmt.Errorf("must be a list of %d values, but has %d", into.Len(), len(given))
	}
	for i, element := range given {
		if element == nil {
			return At(i, errors.New("is empty: give it a value or remove it"))
		}
		if err := decode(element, into.Index(i), tag); err != nil {
			return At(i, err)
		}
	}
	return nil
}

func decodeString(value any, into reflect.Value, tag reflect.StructTag) error {
	var text string
	switch value := value.(type) {
	case string:
		text = value
	case int, int64: // a column may be called 2024
		text = fmt.Sprint(value)
	case map[string]any, []any:
		return mismatch("text", value)
	default:
		return fmt.Errorf("%w: put it in quotes", mismatch("text", value))
	}
	if valid := strings.Fields(tag.Get("oneof")); len(valid) > 0 && !slices.Contains(valid, text) {
		return Unknown("value", text, valid)
	}
	into.SetString(text)
	return nil
}

// exact returns a finite number without rounding it.
func exact(value any) (*big.Float, bool) {
	if text, ok := value.(json.Number); ok {
		value = Encode(text)
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return new(big.Float).SetInt64(v.Int()), true
	case v.CanUint():
		return new(big.Float).SetUint64(v.Uint()), true
	case v.CanFloat() && !math.IsNaN(v.Float()) && !math.IsInf(v.Float(), 0):
		return big.NewFloat(v.Float() + 0), true // adding 0 turns -0 into 0
	}
	return nil, false
}

func decodeNumber(value any, into reflect.Value, tag reflect.StructTag) error {
	if text, ok := value.(string); ok && json.Valid([]byte(text)) {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			return fmt.Errorf("%w: remove the quotes", mismatch("a number", text))
		}
	}
	number, ok := exact(value)
	if into.CanFloat() && !ok {
		return mismatch("a finite number", value)
	}
	if !into.CanFloat() && (!ok || !number.IsInt()) {
		return mismatch("a whole number", value)
	}
	float, _ := number.Float64()
	if interval := tag.Get("range"); interval != "" && !within(float, interval) {
		return fmt.Errorf("must be in the range %s, not %v", interval, value)
	}
	signed, signedAccuracy := number.Int64()
	unsigned, unsignedAccuracy := number.Uint64()
	switch {
	case into.CanFloat() && !into.OverflowFloat(float):
		into.SetFloat(float)
	case into.CanInt() && signedAccuracy == big.Exact && !into.OverflowInt(signed):
		into.SetInt(signed)
	case into.CanUint() && unsignedAccuracy == big.Exact && !into.OverflowUint(unsigned):
		into.SetUint(unsigned)
	case into.CanUint() && float < 0:
		return fmt.Errorf("must be 0 or more, not %v", value)
	default:
		return fmt.Errorf("%v does not fit in %d bits: use a smaller number", value, into.Type().Bits())
	}
	return nil
}

// within reports whether x lies in an interval such as [0,1) or (0,inf).
func within(x float64, interval string) bool {
	lowText, highText, _ := strings.Cut(interval[1:len(interval)-1], ",")
	low, lowErr := strconv.ParseFloat(strings.TrimSpace(lowText), 64)
	high, highErr := strconv.ParseFloat(strings.TrimSpace(highText), 64)
	if lowErr != nil || highErr != nil {
		panic(fmt.Sprintf("option: the range tag %q is not an interval such as [0,1)", interval))
	}
	return (x > low || x == low && interval[0] == '[') && (x < high || x == high && interval[len(interval)-1] == ']')
}

func mismatch(want string, got any) error {
	switch got := got.(type) {
	case map[string]any:
		return fmt.Errorf("must be %s, not a map", want)
	case []any:
		return fmt.Errorf("must be %s, not a list", want)
	case string:
		return fmt.Errorf("must be %s, not the text %.60q", want, got)
	}
	return fmt.Errorf("must be %s, not %v", want, got)
}
