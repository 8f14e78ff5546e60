package data

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
)

func TestParquetHasTheIDOfItsCSV(t *testing.T) {
	want := Source{Table: "testdata/table.csv", Label: "y"}
	for _, name := range []string{"table.parquet", "table_as_spark.parquet"} {
		wantEqual(t, name, idOf(t, Source{Table: "testdata/" + name, Label: "y", Decimal: "comma"}, Classification), idOf(t, want, Classification))
	}
	var kinds []Kind
	for _, column := range load(t, Spec{Train: want}, Classification).Schema.Columns {
		kinds = append(kinds, column.Kind)
	}
	wantEqual(t, "kinds", kinds, []Kind{Number, Number, Number, Number, Number, Number, Date, Date, Date, Category, Category, Number})
}

func TestParquetRefusals(t *testing.T) {
	nested := Source{Table: "testdata/nested.parquet", Label: "y"}
	for _, name := range []string{"point", "tags"} {
		wantRefusal(t, Spec{Train: nested}, Classification, `nested.parquet: column "`+name+`" is nested`, "ignore: ["+name+"]")
		nested.Ignore = append(nested.Ignore, name)
	}
	wantEqual(t, "the flat column", inputsOf(load(t, Spec{Train: nested}, Classification).Train), []float32{-1, 1})

	type row struct {
		X string `parquet:"x,zstd"`
		Y string `parquet:"y"`
	}
	written := func(rows ...row) string {
		var b bytes.Buffer
		check(t, parquet.Write(&b, rows))
		return b.String()
	}
	whole := fixture("table.parquet")
	for content, want := range map[string]string{
		whole[:len(whole)/2]: "truncated or damaged Parquet",
		whole[:5] + strings.Repeat("\xff", 99) + whole[104:]:    "truncated or damaged Parquet",
		written(row{"1", "a"}, row{"2", "b"}, row{"oops", "a"}): `t.csv: row 3: column "x": "oops"`,
		written(row{strings.Repeat("a", 1<<20+1), "a"}):         `column "x": a cell is longer than the limit`,
	} {
		wantRefusal(t, tableSpec(t, content), Classification, want)
	}
	load(t, tableSpec(t, "PAR1,y\n1,a\n2,b\n"), Classification)
}

func FuzzParquet(f *testing.F) {
	for _, name := range []string{"table.parquet", "table_as_spark.parquet", "nested.parquet"} {
		f.Add(fixture(name))
	}
	f.Fuzz(func(t *testing.T, content string) { readsOrRefuses(t, tableSpec(t, content).Train, Classification) })
}

func TestPartsAreOneTable(t *testing.T) {
	want := idOf(t, tableSpec(t, "x,z,y\n1.5,p,a\n2,q,b\n3,p,a\n").Train, Classification)
	root := writeTree(t, map[string]string{
		"my [data]/b.TSV.gz": gzipped("A title\nY\tz\tX\nb\tq\t2\n"), "my [data]/a.csv": "x,z,y\n1.5,p,a\n", "my [data]/b0.csv": "x,z,y\n",
		"my [data]/c.csv": "z,x,y\np,3,a", "my [data]/_SUCCESS": "", "my [data]/.a.csv": "junk", "my [data]/README.txt": "junk",
	})
	for _, name := range []string{"my [data]", "my [data]/*.[cT]*", "my*/[a-c]*"} {
		wantEqual(t, name, idOf(t, Source{Table: filepath.Join(root, name), Label: "y"}, Classification), want)
	}
}

func TestPartRefusals(t *testing.T) {
	const first = "x,y\n1,a\n2,b\n"
	for want, files := range map[string]map[string]string{
		`b.csv:3: column "x": "oops"`:             {"a.csv": first, "b.csv": "y,x\na,3\nb,oops\n"},
		`a.csv:1: the column "z" of another part`: {"a.csv": first, "b.csv": "x,z,y\n1,2,a\n"},
		"b.csv:1: columns 1 and 2 are both":       {"a.csv": first, "b.csv": "x,x,y\n1,2,a\n"},
		"parts of one format":                     {"a.csv": first, "b.parquet": fixture("table.parquet")},
		"the subfolder more":                      {"a.csv": first, "more/b.csv": first},
		"no .csv":                                 {"notes.txt": first},
	} {
		wantRefusal(t, Spec{Train: Source{Table: writeTree(t, files), Label: "y"}}, Classification, "train.table: ", want)
	}
	wantRefusal(t, Spec{Train: Source{Table: "testdata/*.none", Label: "y"}}, Classification, "matches no file")
}
