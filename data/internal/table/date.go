package table

import (
	"bytes"
	"strings"
	"time"
)

const secondsPerDay = 24 * 60 * 60

// Every layout has a year of four digits: with two, neither the order nor the century is known.
var (
	plainDays = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2 Jan 2006", "2-Jan-2006", "2/Jan/2006", "2 January 2006",
		"Jan 2, 2006", "Jan 2 2006", "January 2, 2006", "January 2 2006", "Mon, 2 Jan 2006", "Monday, January 2, 2006",
	}
	styledDays = [2][]string{
		firstStyle:  {"1/2/2006", "1-2-2006", "1.2.2006"},
		secondStyle: {"2/1/2006", "2-1-2006", "2.1.2006"},
	}
	// time.Parse allows a fraction after the seconds.
	clocks = []string{"15:04:05", "15:04:05Z07:00", "15:04", "15:04Z07:00", "15:04:05Z0700", "15:04:05Z07", "3:04:05PM", "3:04PM", "15:04:05UTC", "15:04:05GMT"}
)

// parseDate reads a date, perhaps with a time of day, as days since 1970. With no zone it is in UTC.
func parseDate(cell []byte, s style) (days float64, ok, styled bool) {
	if seconds, ok := parseISO(cell); ok {
		return float64(seconds) / secondsPerDay, true, false
	}
	if len(cell) > 64 || !hasYear(cell) {
		return 0, false, false
	}
	day, seconds := string(cell), 0.0
	if colon := strings.IndexByte(day, ':'); colon >= 0 {
		start := len(strings.TrimRight(day[:colon], "0123456789"))
		clock, ok := parseTime(strings.ToUpper(strings.ReplaceAll(day[start:], " ", "")), clocks)
		if !ok {
			return 0, false, false
		}
		day, seconds = strings.TrimRight(day[:start], "T, "), clock.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)).Seconds()
	}
	layouts := plainDays
	if n := leadingDigits(cell); n == 1 || n == 2 {
		if styled = len(day) > n+1 && isDigit(day[n+1]); styled {
			layouts = styledDays[s]
		}
	}
	midnight, ok := parseTime(day, layouts)
	return (float64(midnight.Unix()) + seconds) / secondsPerDay, ok, styled
}

// parseISO reads 2024-01-31 and 2024-01-31 12:30:00, which fill most large tables, many times faster than time.Parse.
func parseISO(cell []byte) (seconds int64, ok bool) {
	const pattern = "0000-00-00 00:00:00Z"
	if n := len(cell); n != len(time.DateOnly) && n != len(time.DateTime) && n != len(pattern) {
		return 0, false
	}
	var fields [7]int
	field := 0
	for i, c := range cell {
		switch {
		case pattern[i] == '0' && isDigit(c):
			fields[field] = 10*fields[field] + int(c-'0')
		case c == pattern[i] || c == 'T' && pattern[i] == ' ':
			field++
		default:
			return 0, false
		}
	}
	year, month, day, hour, minute, second := fields[0], fields[1], fields[2], fields[3], fields[4], fields[5]
	t := time.Date(year, time.Month(month), day, hour, minute, second, 0, time.UTC)
	return t.Unix(), month >= 1 && month <= 12 && day >= 1 && (day <= 28 || t.Day() == day) && hour < 24 && minute < 60 && second < 60
}

func parseTime(text string, layouts []string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, text, time.UTC); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// hasYear spares most text the cost of trying every layout.
func hasYear(cell []byte) bool {
	for i := 0; i < len(cell); i++ {
		n := leadingDigits(cell[i:])
		if n == 4 {
			return bytes.ContainsAny(cell, "-/. ")
		}
		i += n
	}
	return false
}
