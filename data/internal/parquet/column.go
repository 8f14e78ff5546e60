package parquet

import (
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"
)

const (
	rowsAtOnce = 128
	// maxCellBytes bounds what one entry of a dictionary can be repeated into.
	maxCellBytes = 1 << 20
)

// column reads one column's pages, and spells some rows of them at a time.
type column struct {
	index, leaf int // among the names, and among the chunks of a row group
	spell       spelling

	pages  parquet.Pages
	page   parquet.Page
	reader parquet.ValueReader
	values []parquet.Value

	text []byte
	ends []int // of each row's cell in text, after a 0
}

// fill spells the next n rows of the group in each column.
func fill(columns []*column, group parquet.RowGroup, n int, first bool) error {
	for _, c := range columns {
		if first {
			c.close()
			c.pages = group.ColumnChunks()[c.leaf].Pages()
		}
		if err := c.fill(n); err != nil {
			return err
		}
	}
	return nil
}

func (c *column) fill(n int) (err error) {
	if c.values == nil {
		c.values = make([]parquet.Value, rowsAtOnce)
	}
	c.text, c.ends = c.text[:0], append(c.ends[:0], 0)
	for n > 0 {
		if c.page == nil {
			if c.page, err = c.pages.ReadPage(); err != nil {
				return err
			}
			c.reader = c.page.Values()
		}
		read, err := c.reader.ReadValues(c.values[:n])
		for _, value := range c.values[:read] { // now, because they point into the page
			start := len(c.text)
			if !value.IsNull() {
				c.text = c.spell(c.text, value)
			}
			if len(c.text)-start > maxCellBytes {
				return longCellError{c.index}
			}
			c.ends = append(c.ends, len(c.text))
		}
		if n -= read; errors.Is(err, io.EOF) {
			parquet.Release(c.page)
			c.page = nil
		} else if err != nil {
			return err
		} else if read == 0 {
			return io.ErrNoProgress
		}
	}
	return nil
}

type longCellError struct{ column int }

func (longCellError) Error() string {
	return fmt.Sprintf("a cell is longer than the limit of %d MiB", maxCellBytes>>20)
}

func (c *column) close() {
	if c.page != nil {
		parquet.Release(c.page)
	}
	if c.pages != nil {
		_ = c.pages.Close()
	}
	c.page, c.pages = nil, nil
}
