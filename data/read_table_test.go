package data

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestTableEncoding(t *testing.T) {
	spec := tableSpec(t, "id,size,color,same,zip,y\n1,1,red,7,10,no\n2,5,blue,7,9,yes\n3,NA,,7,10.0,no\n4,1000,green,8,9,\n")
	spec.Train.Ignore, spec.Train.Categorical = []string{"ID"}, []string{"zip"}
	spec.Eval = &Source{Table: writeFile(t, "e.csv", "Y;zip;extra;SAME;color;size\nYES;9,0;x;100;pink;7\nno;11;x;7;Red;2,5\n")}
	d := load(t, spec, Classification)
	for _, c := range []struct {
		set     *Set
		inputs  []float32 // size, blue, red, same, 9, 10
		classes []int32
	}{
		{d.Train, []float32{-1, 0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1}, []int32{0, 1, 0}},
		{d.Eval, []float32{2, 0, 0, 0, 1, 0, -0.25, 0, 1, 0, 0, 0}, []int32{1, 0}},
	} {
		if !slices.Equal(inputsOf(c.set), c.inputs) || !slices.Equal(classesOf(c.set), c.classes) {
			t.Errorf("got %v and %v, want %v and %v", inputsOf(c.set), classesOf(c.set), c.inputs, c.classes)
		}
	}
	if d.Unlabeled != 1 || d.Schema.Columns[0].Missing != 1 {
		t.Errorf("%d rows left out; %+v", d.Unlabeled, d.Schema)
	}
	dst, rows := make([]float32, 12), []int{2, 0}
	if n := testing.AllocsPerRun(5, func() { d.Train.Inputs(dst, NewPlan(3, 2, 1, 1, true).Shard(rows, 0, 0)) }); n > 0 {
		t.Errorf("a batch allocates %v times", n)
	}
}

func TestDatesAndLargeOffsetsKeepTheirDetail(t *testing.T) {
	d := load(t, tableSpec(t, "at,unix,y\n2024-03-01T10:00:00Z,1700000001,a\n2024-03-01 12:00:02+02:00,1700000003,b\n"), Classification)
	for i, got := range inputsOf(d.Train) {
		if want := []float32{-1, -1, 1, 1}[i]; math.Abs(float64(got-want)) > 1e-5 {
			t.Errorf("value %d is %v, want %v", i, got, want)
		}
	}
}

func TestClassOrder(t *testing.T) {
	for labels, want := range map[string]string{
		"2 10 0 1 3 4 5 6 7 8 9": "0 1 2 3 4 5 6 7 8 9 10", "3 0 1": "0 1 2 3", "1.0 0.0 1": "0 1", "0 2": "0 2",
		"10 9 -1": "-1 9 10", "1 2 3": "1 2 3", "pear apple None": "None apple pear", "y n": "n y",
	} {
		d := load(t, tableSpec(t, "x,y\n1,"+strings.ReplaceAll(labels, " ", "\n1,")), Classification)
		if got := strings.Join(d.Schema.Classes, " "); got != want {
			t.Errorf("labels %s give the classes %s, want %s", labels, got, want)
		}
	}
}

const cleanTable = "day,town,price,ok,y\n2024-01-31,São Paulo,1234.5,true,0\n2024-02-03,Oslo,-0.25,false,1\n2023-12-01,Oslo,,true,1\n"

func TestTablesAsPeopleSaveThem(t *testing.T) {
	change := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanTable) }
	cache := newCache(t)
	want := must(cache.Prepare(t.Context(), tableSpec(t, cleanTable), Classification))
	for name, content := range map[string]string{
		"gzip":            gzipped(cleanTable),
		"decimal commas":  change(",", ";", "1234.5", "1.234,5", ".", ","),
		"tabs":            change(",", "\t"),
		"bars":            change(",", "|"),
		"byte-order mark": "\ufeff" + cleanTable,
		"UTF-16":          must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(change(",", "\t"))),
		"CRLF":            change("\n", "\r\n"),
		"CR":              change("\n", "\r"),
		"no last newline": strings.TrimSpace(cleanTable),
		"quotes":          strings.TrimSuffix(`"`+change(",", `", "`, "\n", "\"\n\""), `"`),
		"empty rows":      "\n" + change("\n", "\n\n,,,,\n \n"),
		"title":           "\"Prices\" by town, 2024\nTarget,y,,,\n\n" + cleanTable,
		"sep line":        "sep=;\n" + change(",", ";"),
		"label's case":    change(",y\n", ",Y\n"),
		"spaces":          change(",", " ,\u00a0", "o P", "o\u00a0P"),
		"empty columns":   change("\n", ",,\n"),
		"trailing comma":  change("y\n", "y\n", "\n", ",\n"),
		"thousands":       change("1234.5", `"1,234.50"`),
		"spaced":          change("1234.5", "1\u202f234.5", "-0.25", "−2.5E-1"),
		"month first":     change("2024-01-31", "1/31/2024", "2024-02-03", "2/3/2024 12:00 AM", "2023-12-01", "12/01/2023"),
		"day first":       change("2024-01-31", "31.01.2024", "2024-02-03", "03.02.2024", "2023-12-01", "01.12.2023"),
		"month names":     change("2024-01-31", "31-Jan-2024", "2024-02-03", `"February 3, 2024"`),
		"missing":         change(",,", ",#N/A,"),
		"spreadsheet":     change("true", "TRUE", "false", "FALSE", ",1\n", ",1.0\n"),
		"decomposed":      change("ã", "a\u0303"),
	} {
		if got, err := cache.Prepare(t.Context(), tableSpec(t, content), Classification); got != want {
			t.Errorf("%s: another id (error: %v)", name, err)
		}
	}
}

// numbered repeats a format with the numbers from 0.
func numbered(n int, format string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

func TestTableRefusals(t *testing.T) {
	zipped := gzipped(cleanTable)
	for content, want := range map[string][]string{
		"x,y\n1,a\n2,b,c\n":                               {"t.csv:3:", "3 cells"},
		"x,y,z\n1,a,\n2,000,b,\n":                         {"t.csv:3:", "4 cells"},
		"x,y\n\"1\n\",a\n2":                               {"t.csv:4:", `before column "y"`},
		"x,y\n1,a\n\"2,b\n3,a\n":                          {"t.csv:3:", "never closed"},
		"x,y\n1,a\n2,b\noops,a\n":                         {`t.csv:4: column "x": "oops"`, "categorical: [x]"},
		"x,y\n1,0\n2,1\n3,l\n":                            {`t.csv:4: column "y": "l"`},
		"x,y\n1,a\n-inf,b\n":                              {`t.csv:3: column "x"`, "infinite"},
		"x,y\n1,a\n1e39,b\n":                              {`t.csv:3: column "x"`, "limit"},
		"x,y\n$1,a\n$2,b\n":                               {`"$1"`, "without symbols"},
		"x,y\n1/2/24,a\n1/3/24,b\n":                       {`"1/2/24"`, "2024-01-31"},
		"x,y\n1/2/2024,a\n1/3/2024,b\n":                   {"two ways", "dates: day_first"},
		"x;y\n1.234;a\n5;b\n":                             {"two ways", "decimal: comma"},
		"x,y\n1.234,a\n\"1,234\",b\n":                     {"t.csv:3:", "two ways"},
		"x;z;y\n1.5;1;a\n1;2,5;b\n":                       {`"2,5"`, `"1.5"`, "same way"},
		"x,y\n1,cat\n2,Cat\n":                             {"t.csv:3:", "letter case"},
		"x,y\n1,a\n2,a\n":                                 {"nothing to learn"},
		"x,y\n1,a\nx,y\n2,b\n":                            {"t.csv:3:", "repeats the header"},
		"y,x\na,1\nb,2\nTotal,3\n":                        {"t.csv:4:", "totals"},
		",x,y\n0,1,y\n1,2,n\n":                            {"t.csv:2:", "ignore: [column 1]"},
		"x,x,y\n1,2,a\n":                                  {"columns 1 and 2"},
		"1,2,a\nw,x,y\n1,2,b\n":                           {"t.csv:1:", "above it"},
		"x,yy\n1,a\n":                                     {"train.label: ", `did you mean "yy"`},
		"1,2\n3,4\n":                                      {"looks like data"},
		"x y\n1 a\n":                                      {"only one column"},
		"x,y\n":                                           {"no row with a label"},
		"":                                                {"no header"},
		"x,y\ncaf\xe9,a\n":                                {"t.csv:2:", "CSV UTF-8"},
		"PK\x03\x04\x00\x00":                              {"CSV UTF-8"},
		zipped[:len(zipped)-9]:                            {"damaged gzip"},
		"x,y\n" + numbered(30, "id%d,a\n"):                {`t.csv:2: column "x": "id0"`, "ignore: [x]"},
		"x,y\n" + numbered(30, "1,%d.5\n"):                {"loss: mse"},
		"x,y\n" + numbered(70000, "id%d,a\n"):             {"limit of 65536", "ignore: [x]"},
		"x,y\n" + numbered(60000, "%d,a\n") + "n/k,b":     {`t.csv:60002: column "x"`},
		numbered(100001, "c%d,") + "y\n":                  {"at most 100000 columns"},
		gzipped("x,y\n1,\"" + strings.Repeat("a", 1<<24)): {"t.csv:2:", "16 MiB"},
	} {
		_, err := newCache(t).Prepare(t.Context(), tableSpec(t, content), Classification)
		wantError(t, err, want...)
	}

	_, err := newCache(t).Prepare(t.Context(), tableSpec(t, "x,y\n1,a\n"), Regression)
	wantError(t, err, `t.csv:2: column "y"`, "cross_entropy")
	for eval, want := range map[string]string{"z,y\n1,a\n": `column "x"`, "x,y\nbig,a\n": "as the column is in the training table", "x,y\n1,c\n": "no training row"} {
		spec := tableSpec(t, "x,y\n1,a\n2,b\n")
		spec.Eval = &Source{Table: writeFile(t, "e.csv", eval)}
		_, err := newCache(t).Prepare(t.Context(), spec, Classification)
		wantError(t, err, "eval", "e.csv", want)
	}
}

func TestKeysSettleWhatTheFileDoesNot(t *testing.T) {
	spec := tableSpec(t, ";n;day;code;y\n0;1.234;02/01/1970;1;a\n1;1.236;04/01/1970;1;b\n2;1.235;03/01/1970;x;b\n")
	spec.Train.Decimal, spec.Train.Dates = "comma", "day_first"
	spec.Train.Ignore, spec.Train.Categorical = []string{"column 1"}, []string{"code"}
	if c := load(t, spec, Classification).Schema.Columns; c[0].Mean != 1235 || c[1].Mean != 2 || len(c[2].Categories) != 2 {
		t.Errorf("%+v", c)
	}
}

// The first rows of a long file are only a guess at what it holds.
func TestLateRowsOverturnTheGuess(t *testing.T) {
	const early = 40000
	d := load(t, tableSpec(t, "n;late;y\n"+strings.Repeat("1.000;;a\n", early)+"1000,0;word;b\n"), Classification)
	if c := d.Schema.Columns; c[0].Mean != 1000 || c[0].Deviation != 0 || c[1].Kind != Category {
		t.Errorf("%+v", c)
	}
	_, err := newCache(t).Prepare(t.Context(), tableSpec(t, "n,m,y\n"+strings.Repeat("1,1,a\n", early)+"\"1,000\",1,b\n"), Classification)
	wantError(t, err, "two ways")
}

func FuzzTable(f *testing.F) {
	f.Add(cleanTable)
	f.Add("title\nx;y\n\"1,5\";a\n1/2/2024 3:04 PM;b\n")
	f.Fuzz(func(t *testing.T, content string) { readsOrRefuses(t, tableSpec(t, content).Train, Classification) })
}

func TestFeaturesKeepTheirSourceValues(t *testing.T) {
	spec := tableSpec(t, "size,color,y\n1,red,no\n,blue,yes\n3,red,yes\n")
	spec.Eval = &Source{Table: writeFile(t, "e.csv", "size,color,y\n2.5,pink,no\n,red,no\n")}
	d, got := load(t, spec, Classification), make([]float32, 4)
	d.Eval.Features(got, []int{0, 1})
	wantEqual(t, "features and counts", fmt.Sprint(got, d.Schema.Columns[1].Counts), "[2.5 NaN NaN 1] [1 2]")
}

func TestWithoutLabelsEveryRowIsRead(t *testing.T) {
	want := idOf(t, Source{Table: writeFile(t, "t.csv", "A title\nx,z\n1,2\n3,4\n")}, Unsupervised)
	wantEqual(t, "with the label named", idOf(t, tableSpec(t, "x,y,z\n1,a,2\n3,,4\n").Train, Unsupervised), want)
}

func TestManyRareIDs(t *testing.T) {
	spec := tableSpec(t, "user,y\nu7,b\n"+numbered(70_000, "u%d,a\n"))
	spec.Train.Categorical = []string{"user"}
	d, code := load(t, spec, Classification), make([]float32, 1)
	d.Train.Features(code, []int{0})
	user := d.Schema.Columns[0]
	wantEqual(t, "the first row", []any{len(user.Categories), user.Categories[int(code[0])], user.Counts[int(code[0])]}, []any{70_000, "u7", 2})
	wantError(t, d.Schema.CheckOneHot(), `"user"`, "embeddings")

	spec.Train.Table = writeFile(t, "t.csv", "user,y\n"+strings.Repeat("u", 4097)+",a\n")
	wantRefusal(t, spec, Classification, `t.csv:2: column "user"`, "limit of 4096 bytes")
	spec.Train.Table = writeFile(t, "t.csv", "user,y\n"+numbered(4200, strings.Repeat("u", 4000)+"%d,a\n"))
	wantRefusal(t, spec, Classification, `column "user"`, "16 MiB of text")
}
