package option

import (
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
)

type object = map[string]any

type common struct {
	LR float32 `json:"lr" range:"(0,inf)"`
}

type sample struct {
	common
	Betas  [2]float64 `json:"betas" range:"[0,1)"`
	Mode   string     `json:"mode" oneof:"min max"`
	Seed   uint64     `json:"seed"`
	Small  int8       `json:"small"`
	Flag   bool       `json:"flag"`
	Names  []string   `json:"names,omitempty"`
	Inner  *common    `json:"inner"`
	Extras any        `json:"extras"`
}

func (s sample) Version() string { return "2" }

func (s *sample) Validate() error {
	if s.Flag && s.Mode == "max" {
		return At("flag", errors.New("needs mode min"))
	}
	return nil
}

func samples() *Registry[any] {
	r := NewRegistry[any]("optimizer")
	r.Register("sample", sample{common: common{0.1}, Betas: [2]float64{0.9, 0.99}, Mode: "min", Names: []string{"a"}, Inner: &common{1}})
	return r
}

func TestBadOptionsNameTheirPathAndCure(t *testing.T) {
	for want, options := range map[string]object{
		`name: unknown optimizer "smaple": did you mean "sample"?`: {"name": "smaple"},
		`needs the key name`:                                             {"name": nil},
		`beta: unknown key "beta": did you mean "betas"?`:                {"beta": nil},
		`learning_rate: unknown key "learning_rate": did you mean "lr"?`: {"learning_rate": 1},
		`max_iter: unknown key "max_iter": the choices are `:             {"max_iter": 1},
		`reg_betas: unknown key "reg_betas": did you mean "betas"?`:      {"reg_betas": 1},
		`lr: must be in the range (0,inf), not 0`:                        {"lr": 0},
		`lr: must be a finite number, not NaN`:                           {"lr": math.NaN()},
		`lr: must be a finite number, not the text "0,1"`:                {"lr": "0,1"},
		`lr: 1e+300 does not fit in 32 bits`:                             {"lr": 1e300},
		`betas[1]: must be in the range [0,1), not 1`:                    {"betas": []any{0, 1}},
		`betas[0]: is empty`:                                             {"betas": []any{nil, 0}},
		`betas: must be a list of 2 values, but has 1`:                   {"betas": []any{0}},
		`mode: unknown value "Max": did you mean "max"?`:                 {"mode": "Max"},
		`seed: must be 0 or more, not -1`:                                {"seed": -1},
		`seed: must be a whole number, not 1.5`:                          {"seed": 1.5},
		`small: 200 does not fit in 8 bits`:                              {"small": 200},
		`flag: must be true or false, not the text "yes"`:                {"flag": "yes"},
		`flag: needs mode min`:                                           {"flag": true, "mode": "max"},
		`names: must be a list in [brackets]`:                            {"names": "a"},
		`names[0]: must be text, not 1.5: put it in quotes`:              {"names": []any{1.5}},
		`inner: must be a map with keys among {lr}, not 3`:               {"inner": 3},
		`inner.lr: must be in the range`:                                 {"inner": object{"lr": -1}},
		`version: the job needs version 1`:                               {"version": "1"},
	} {
		if _, given := options["name"]; !given {
			options["name"] = "sample"
		}
		if _, err := samples().Decode(options); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%v gave %v, want %s", options, err, want)
		}
	}
}

func TestCanonicalFillsDefaultsAndSurvivesJSON(t *testing.T) {
	canonical, err := samples().Canonical(object{"name": "sample", "seed": uint64(math.MaxUint64), "small": 3.0, "names": []any{}, "mode": nil, "extras": object{"k": []any{1}}})
	want := object{
		"name": "sample", "version": "2", "lr": 0.1, "betas": []any{0.9, 0.99}, "mode": "min", "seed": uint64(math.MaxUint64),
		"small": int64(3), "flag": false, "inner": object{"lr": 1.0}, "extras": object{"k": []any{int64(1)}},
	}
	// An empty list must stay, as leaving it out would bring back the default.
	want["names"] = []any{}
	if err != nil || !reflect.DeepEqual(canonical, want) {
		t.Fatalf("got %v, %v\nwant %v", canonical, err, want)
	}
	text, _ := json.Marshal(canonical)
	var parsed object
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber()
	if err := decoder.Decode(&parsed); err != nil {
		t.Fatal(err)
	}
	if again, err := samples().Canonical(parsed); err != nil || !reflect.DeepEqual(again, want) {
		t.Errorf("after JSON: %v, %v", again, err)
	}
}

func TestEntriesNeverShareTheirDefaults(t *testing.T) {
	r := samples()
	first, err := r.Decode(object{"name": "sample"})
	if err != nil {
		t.Fatal(err)
	}
	first.(sample).Names[0], first.(sample).Inner.LR = "changed", 5
	if second, _ := r.Defaults("sample"); second.(sample).Names[0] != "a" || second.(sample).Inner.LR != 1 {
		t.Errorf("the defaults became %+v", second)
	}
}

func TestRegisteringTwicePanics(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	samples().Register("sample", sample{})
}

type (
	onPointer struct{}
	numbered  struct{}
	unchecked struct{}
)

func (*onPointer) Version() string { return "1" }
func (numbered) Version() int      { return 1 }
func (unchecked) Validate() bool   { return false }

func TestAnOptionalMethodThatWouldBeOverlookedPanics(t *testing.T) {
	samples().Register("right", &onPointer{})
	for defaults, want := range map[any]string{
		onPointer{}: "func (option.onPointer) Version() string",
		numbered{}:  "func (option.numbered) Version() string",
		unchecked{}: "Validate() error",
	} {
		func() {
			defer func() {
				if got, _ := recover().(string); !strings.Contains(got, want) {
					t.Errorf("got %q, want %q", got, want)
				}
			}()
			samples().Register("wrong", defaults)
		}()
	}
}

type buggy struct{}

func (buggy) Validate() error { panic("a bug") }

func TestAPanicInValidateIsAnError(t *testing.T) {
	r := samples()
	r.Register("buggy", buggy{})
	if _, err := r.Decode(object{"name": "buggy"}); err == nil || !strings.Contains(err.Error(), `optimizer "buggy" panicked: a bug`) {
		t.Errorf("got %v", err)
	}
}
