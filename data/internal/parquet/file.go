// Package parquet reads a flat Parquet file as rows of cells, spelled as a CSV
// export would spell them. So a table means the same in either format.
package parquet

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/lockstep/lockstep/data/internal/source"
)

const (
	magic = "PAR1"
	// A page is decoded whole. Writers aim at 1 MiB.
	maxPageBytes, maxPageValues = 256 << 20, 1 << 26
)

// Is reports whether a file is Parquet, whole or cut short.
func Is(path string) bool {
	file, err := source.OpenStored(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, len(magic)+1)
	_, _ = file.ReadAt(head, 0)
	return string(head) == magic+"\x15" // the first field of any header, which tells it from a column named PAR1
}

// file is an open Parquet file.
type file struct {
	path    string
	stored  *source.Stored
	content *parquet.File
	columns []*parquet.Column
}

func open(path string) (*file, error) {
	stored, err := source.OpenStored(path)
	if err != nil {
		return nil, err
	}
	f := &file{path: path, stored: stored}
	if err := f.guard(func() (err error) {
		f.content, err = parquet.OpenFile(stored, stored.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
		return err
	}); err != nil {
		stored.Close()
		return nil, err
	}
	for _, column := range f.content.Root().Columns() {
		if !strings.HasPrefix(column.Name(), "__index_level_") { // the row numbers that pandas adds
			f.columns = append(f.columns, column)
		}
	}
	return f, nil
}

// guard describes an error of the library, or one of the panics that a damaged file causes in it.
func (f *file) guard(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if long, ok := errors.AsType[longCellError](err); ok {
			err = fmt.Errorf("%s: column %q: %w: leave it out with `ignore: [%[2]s]`", f.path, f.columns[long.column].Name(), err)
		} else if err != nil { // not wrapped: a caller could take io.EOF for the end of the rows
			err = fmt.Errorf("%s is a truncated or damaged Parquet file (%.200s): download or write it again", f.path, err.Error())
		}
	}()
	return call()
}

// Names returns the names of a file's columns.
func Names(path string) ([]string, error) {
	f, err := open(path)
	if err != nil {
		return nil, err
	}
	defer f.stored.Close()
	names := make([]string, len(f.columns))
	for i, column := range f.columns {
		names[i] = column.Name()
	}
	return names, nil
}

// Each calls use with each row, counting from 1. A row has a cell for each of Names, which is empty
// if it is null or its column is not wanted. The cells are valid until use returns.
func Each(ctx context.Context, path string, wanted []bool, use func(row int, cells [][]byte) error) error {
	f, err := open(path)
	if err != nil {
		return err
	}
	defer f.stored.Close()
	if len(wanted) != len(f.columns) {
		return fmt.Errorf("%s changed while it was being read", path)
	}
	var columns []*column
	for i, c := range f.columns {
		if !wanted[i] {
			continue
		}
		spell, problem := speller(c)
		if spell == nil {
			return fmt.Errorf("%s: column %q %s: save it as plain numbers or text, or leave it out with `ignore: [%[2]s]`", path, c.Name(), problem)
		}
		columns = append(columns, &column{index: i, leaf: c.Index(), spell: spell})
	}
	rows, err := f.checkSize(ctx, columns)
	if err != nil {
		return err
	}
	defer func() {
		for _, c := range columns {
			c.close()
		}
	}()

	cells, done := make([][]byte, len(f.columns)), 0
	for _, group := range f.content.RowGroups() {
		for left := int(group.NumRows()); left > 0; left -= rowsAtOnce {
			n := min(left, rowsAtOnce)
			if err := f.guard(func() error { return fill(columns, group, n, left == int(group.NumRows())) }); err != nil {
				return err
			}
			for row := range n {
				for _, c := range columns {
					cells[c.index] = c.text[c.ends[row]:c.ends[row+1]]
				}
				done++
				if err := use(done, cells); err != nil {
					return err
				}
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			source.Report(ctx, path, int64(float64(done)/rows*float64(f.stored.Size())))
		}
	}
	return nil
}

// checkSize holds the headers of the columns' pages to the limits, before the library allocates what they ask for.
func (f *file) checkSize(ctx context.Context, columns []*column) (rows float64, err error) {
	var expanded float64
	var tooLarge bool
	for _, group := range f.content.Metadata().RowGroups {
		rows += float64(group.NumRows)
		for _, c := range columns {
			values := int64(0)
			if err := f.guard(func() error {
				err := f.eachPage(&group.Columns[c.leaf].MetaData, func(page *format.PageHeader) {
					n := max(page.DataPageHeader.V.NumValues, page.DataPageHeaderV2.V.NumValues)
					values, expanded = values+int64(n), expanded+float64(max(page.UncompressedPageSize, n))
					tooLarge = tooLarge || page.UncompressedPageSize > maxPageBytes || max(n, page.DictionaryPageHeader.V.NumValues) > maxPageValues
				})
				if err == nil && values != group.NumRows {
					return fmt.Errorf("a column has %d values for %d rows", values, group.NumRows)
				}
				return err
			}); err != nil {
				return 0, err
			}
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
	}
	if tooLarge {
		return 0, fmt.Errorf("%s has a page beyond the limit of %d MiB or %d values: write it again with smaller pages", f.path, maxPageBytes>>20, maxPageValues)
	}
	if expanded > float64(source.MaxExpansion(f.stored.Size())) {
		return 0, source.ExpansionError(f.path, "save it as CSV")
	}
	return rows, nil
}

func (f *file) eachPage(chunk *format.ColumnMetaData, use func(*format.PageHeader)) error {
	start := chunk.DataPageOffset
	if chunk.DictionaryPageOffset != 0 {
		start = chunk.DictionaryPageOffset
	}
	end, buffered := start+chunk.TotalCompressedSize, bufio.NewReaderSize(nil, 256)
	if start < 0 || end < start || end > f.stored.Size() {
		return errors.New("a column lies outside the file")
	}
	for start < end {
		section := io.NewSectionReader(f.stored, start, end-start)
		buffered.Reset(section)
		var page format.PageHeader
		if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(buffered)).Decode(&page); err != nil {
			return err
		}
		read, _ := section.Seek(0, io.SeekCurrent)
		if start += read - int64(buffered.Buffered()) + int64(page.CompressedPageSize); page.CompressedPageSize < 0 || start > end {
			return errors.New("a page lies outside its column")
		}
		use(&page)
	}
	return nil
}
