package data

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"strconv"
	"syscall"
	"testing"
	"time"
)

var tableMegabytes = flag.Int64("table-mb", 20, "the size of the table that BenchmarkPrepareCSV writes")

// writeOrders writes a table like a shop's export: counts, prices, measurements in full precision, gaps, dates and categories.
func writeOrders(w io.Writer, size int64) {
	random := rand.New(rand.NewPCG(1, 2))
	towns := []string{"Oslo", "São Paulo", `"Washington, D.C."`, "Nairobi", "Lima", ""}
	start := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	must(io.WriteString(w, "id,day,at,town,product,count,age,price,discount,weight,a,b,c,d,score,y\n"))
	for id := 0; size > 0; id++ {
		at, discount := start.Add(time.Duration(random.IntN(1e8))*time.Second), ""
		if random.IntN(4) == 0 {
			discount = fmt.Sprintf("%.2f", random.Float64())
		}
		size -= int64(must(fmt.Fprintf(w, "%d,%s,%s,%s,p%d,%d,%d,%.2f,%s,%.3f,%.6f,%.6f,%.6f,%.6f,%v,%s\n",
			id, at.Format(time.DateOnly), at.Format(time.DateTime), towns[random.IntN(len(towns))], random.IntN(1000), random.IntN(12), 18+random.IntN(70),
			100*random.ExpFloat64(), discount, random.ExpFloat64(), random.NormFloat64(), random.NormFloat64(), random.NormFloat64(), random.NormFloat64(),
			random.NormFloat64(), []string{"kept", "returned"}[random.IntN(2)])))
	}
}

// writeCounts writes a table of the shortest cells, which cost the most for their bytes.
func writeCounts(w io.Writer, size int64) {
	random := rand.New(rand.NewPCG(1, 2))
	must(io.WriteString(w, "id,"+numbered(50, "c%d,")+"y\n"))
	for line := []byte{}; size > 0; line = line[:0] {
		for range 51 {
			line = append(strconv.AppendInt(line, random.Int64N(256), 10), ',')
		}
		size -= int64(must(w.Write(append(line, '0'+byte(random.IntN(10)), '\n'))))
	}
}

func tableFile(tb testing.TB, write func(io.Writer, int64), size int64) string {
	f := must(os.Create(filepath.Join(tb.TempDir(), "t.csv")))
	w := bufio.NewWriter(f)
	write(w, size)
	check(tb, w.Flush())
	check(tb, f.Close())
	return f.Name()
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

// BenchmarkPrepareCSV times all of Prepare, into an empty cache:
//
//	go test ./data -run '^$' -bench PrepareCSV -benchtime 1x -table-mb 2000
func BenchmarkPrepareCSV(b *testing.B) {
	b.Run("orders", func(b *testing.B) { benchmarkPrepare(b, writeOrders) })
	b.Run("counts", func(b *testing.B) { benchmarkPrepare(b, writeCounts) })
}

func benchmarkPrepare(b *testing.B, write func(io.Writer, int64)) {
	size := *tableMegabytes * 1e6
	spec := Spec{Train: Source{Table: tableFile(b, write, size), Label: "y", Ignore: []string{"id"}}, Holdout: 0.2}
	heap, peak := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}, uint64(0)
	runtime.GC()
	b.SetBytes(size)
	cpu := cpuSeconds()
	for b.Loop() {
		cache := newCache(b)
		cache.Progress = func(Progress) {
			metrics.Read(heap)
			peak = max(peak, heap[0].Value.Uint64())
		}
		must(cache.Prepare(b.Context(), spec, Classification))
	}
	b.ReportMetric(float64(size)*float64(b.N)/1e6/(cpuSeconds()-cpu), "MB/cpu-s")
	b.ReportMetric(float64(peak)/1e6, "peak-heap-MB")
}
