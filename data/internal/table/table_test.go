package table

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestScannerReadsWhatEncodingCSVWrites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "é", ",", `"`, "\n", " ", "12"}
	rows := make([][]string, 2000)
	for i := range rows {
		for range 2 + random.IntN(4) {
			cell := ""
			for range random.IntN(6) {
				cell += pieces[random.IntN(len(pieces))]
			}
			rows[i] = append(rows[i], strings.TrimSpace(cell))
		}
	}
	var text strings.Builder
	if err := csv.NewWriter(&text).WriteAll(rows); err != nil {
		t.Fatal(err)
	}
	for size := 1; size < 100; size += 7 { // so that the buffer ends at every kind of place
		s := newScanner(strings.NewReader(strings.ReplaceAll(text.String(), "\n", "\r\n")), ',', 1)
		s.buf = s.buf[:size]
		line := 1
		for _, want := range rows {
			err := s.scan()
			if err != nil || s.line != line || !slices.EqualFunc(s.cells, want, func(got []byte, want string) bool {
				return string(got) == strings.ReplaceAll(want, "\n", "\r\n")
			}) {
				t.Fatalf("line %d: got %q on line %d (%v), want %q", line, s.cells, s.line, err, want)
			}
			line += 1 + strings.Count(strings.Join(want, ""), "\n")
		}
		if err := s.scan(); !errors.Is(err, io.EOF) {
			t.Fatalf("after the last row: %v", err)
		}
	}
}

func TestNumbersAgreeWithStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 50000 {
		text := strconv.FormatFloat(random.NormFloat64()*math.Pow10(random.IntN(24)-6), "ffeg"[random.IntN(4)], random.IntN(19)-1, 64)
		want, _ := strconv.ParseFloat(text, 64)
		for s, cell := range []string{text, strings.ReplaceAll(text, ".", ",")} {
			if got, ok := numberNotation.read([]byte(cell), style(s)); !ok || got != want {
				t.Fatalf("%s is read as %v, %v", cell, got, ok)
			}
		}
	}
}

func TestCellsInEachStyle(t *testing.T) {
	const no = -999
	for n, cases := range map[*notation]map[string][2]float64{
		numberNotation: {
			"1.234": {1.234, 1234}, "0.234": {0.234, no}, "1,23": {no, 1.23}, "1234,567": {no, 1234.567}, "12,34,567": {1234567, no},
			"1.234.567,5": {no, 1234567.5}, "1'234": {1234, 1234}, ".5": {0.5, no}, "+5.": {5, no}, "1e3": {1000, 1000},
			".": {no, no}, "-": {no, no}, "--1": {no, no}, "1 2": {no, no}, "0x10": {no, no}, "1_000": {no, no}, "1e": {no, no}, "1-2": {no, no}, "1.2.3": {no, no},
		},
		dateNotation: {
			"1970-01-02": {1, 1}, "2/1/1970": {31, 1}, "13.1.1970": {no, 12}, "2 jan 1970 6:00 pm": {1.75, 1.75},
			"1970-01-01T18:00:00.000+06:00": {0.5, 0.5}, "1969-12-31 12:00": {-0.5, -0.5}, "1970-02-30": {no, no}, "1/2/70": {no, no},
		},
	} {
		for cell, want := range cases {
			got, ok := n.both([]byte(cell))
			for s := range got {
				if !ok[s] {
					got[s] = no
				}
			}
			if got != want {
				t.Errorf("%q is read as %v, want %v", cell, got, want)
			}
		}
	}
}

func TestISODatesAgreeWithTime(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 20000 {
		text := fmt.Sprintf("%04d-%02d-%02dT%02d:%02d:%02dZ", random.IntN(2500), random.IntN(14), random.IntN(33), random.IntN(25), random.IntN(61), random.IntN(61))
		want, err := time.Parse(time.RFC3339, text)
		if got, ok := parseISO([]byte(text)); ok != (err == nil) || ok && got != want.Unix() {
			t.Fatalf("%s is read as %v, %v", text, got, ok)
		}
	}
}
