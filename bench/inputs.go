package main

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"codeberg.org/sbinet/npyio"
	"github.com/parquet-go/parquet-go"
	"gonum.org/v1/gonum/mat"
)

// sale is a row of the generated table, with a column of each kind.
type sale struct {
	Price, Weight, Distance, Discount float64
	Count                             int64
	Day, Shop, Note, Label            string
}

// inputs writes generated files, in every format that has a reader.
type inputs struct {
	*rand.Rand
	dir  string
	rows int
}

func (in inputs) write(name string, content []byte) {
	path := filepath.Join(in.dir, name)
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, content, 0o644))
}

func (in inputs) bytes(n int) []byte {
	values := make([]byte, n)
	for i := range values {
		values[i] = byte('a' + in.IntN(26))
	}
	return values
}

func (in inputs) tables() {
	sales := make([]sale, in.rows)
	csv := []byte("Price,Weight,Distance,Discount,Count,Day,Shop,Note,Label\n")
	for i := range sales {
		s := sale{
			float64(in.IntN(1e5)) / 100, in.NormFloat64(), in.ExpFloat64(), float64(in.IntN(50)), in.Int64N(1000),
			time.Unix(in.Int64N(1e9), 0).UTC().Format(time.DateOnly), fmt.Sprint("shop ", in.IntN(30)),
			[]string{"", "late, again", "gift"}[in.IntN(3)], []string{"kept", "returned"}[in.IntN(2)],
		}
		sales[i] = s
		csv = fmt.Appendf(csv, "%v,%v,%v,%v,%d,%s,%s,%q,%s\n", s.Price, s.Weight, s.Distance, s.Discount, s.Count, s.Day, s.Shop, s.Note, s.Label)
	}
	in.write("table.csv", csv)
	var zipped bytes.Buffer
	w, err := gzip.NewWriterLevel(&zipped, gzip.BestSpeed)
	check(err)
	_, err = w.Write(csv)
	check(err)
	check(w.Close())
	in.write("table.csv.gz", zipped.Bytes())
	check(parquet.WriteFile(filepath.Join(in.dir, "table.parquet"), sales))
}

func (in inputs) arrays() {
	idx := func(name string, values []byte, shape ...int) {
		header := []byte{0, 0, 0x08, byte(len(shape))}
		for _, n := range shape {
			header = binary.BigEndian.AppendUint32(header, uint32(n))
		}
		in.write(name, append(header, values...))
	}
	idx("inputs.idx", in.bytes(in.rows*64), in.rows, 8, 8)
	idx("labels.idx", in.bytes(in.rows), in.rows)

	values := make([]float64, in.rows*16)
	for i := range values {
		values[i] = in.Float64()
	}
	var npy bytes.Buffer
	check(npyio.Write(&npy, mat.NewDense(in.rows, 16, values)))
	in.write("inputs.npy", npy.Bytes())
}

func (in inputs) images() {
	picture := image.NewRGBA(image.Rect(0, 0, 96, 64))
	for i := range in.rows / rowsPerImage {
		picture.Pix = in.bytes(len(picture.Pix))
		for alpha := 3; alpha < len(picture.Pix); alpha += 4 {
			picture.Pix[alpha] = 0xff
		}
		var asPNG, asJPEG bytes.Buffer
		check((&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&asPNG, picture))
		check(jpeg.Encode(&asJPEG, picture, nil))
		in.write(fmt.Sprintf("png/%d/%d.png", i%2, i), asPNG.Bytes())
		in.write(fmt.Sprintf("jpeg/%d/%d.jpg", i%2, i), asJPEG.Bytes())
	}
}

// rowsPerImage and textPerRow size the inputs that have no rows.
const rowsPerImage, textPerRow = 250, 64

// readers are the jobs that read each format, less their length.
var readers = []struct{ name, job string }{
	{"CSV", "data: {train: {table: table.csv, label: label}}\nmodel: {layers: [{dense: 64}, relu, {dense: 2}]}\nbatch: 256"},
	{"gzipped CSV", "data: {train: {table: table.csv.gz, label: label}}\nmodel: boost"},
	{"Parquet", "data: {train: {table: table.parquet, label: label}}\nmodel: boost"},
	{"IDX", "data: {train: {inputs: inputs.idx, labels: labels.idx}}\nmodel: rbm"},
	{"npy", "data: {train: {inputs: inputs.npy, labels: labels.idx}}\nmodel: boost"},
	{"PNG", "data: {train: {images: png, size: 32}}\nmodel: {layers: [flatten, {dense: 2}]}"},
	{"JPEG", "data: {train: {images: jpeg, size: 32}}\nmodel: {layers: [flatten, {dense: 2}]}"},
	{"text", "data: {train: {text: text.txt, context: 64}}\nmodel: {name: gpt, blocks: 2, heads: 2, width: 64}"},
}

// writeInputs fills dir with data of so many rows, and with a job file for each reader.
func writeInputs(dir string, rows int) {
	in := inputs{rand.New(rand.NewPCG(1, 2)), dir, rows}
	in.tables()
	in.arrays()
	in.images()
	in.write("text.txt", in.bytes(rows*textPerRow))
	for _, reader := range readers {
		in.write(reader.name+".yaml", []byte("name: job\nepochs: 1\n"+reader.job))
	}
}
