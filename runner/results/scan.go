package results

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"handcar/store"
)

// scan answers a query in one pass over all jobs. Of the rows, it keeps only those that may be on the page.
type scan struct {
	builder
	names  nameSet
	tests  []test
	groups *grouper
	page   page
}

// test is a condition, with what its column has been found to be.
type test struct {
	condition
	*column
}

func (b builder) fromAllJobs(ctx context.Context) (table Table, err error) {
	s := scan{builder: b, names: newNameSet(), page: page{column: newColumn(b.SortBy), descending: b.Descending}}
	if b.Limit > 0 {
		s.page.size = b.Offset + b.Limit
	}
	// What decides which rows are shown is read for all of them, and the rest only for those.
	deciding, grouped := []string{b.SortBy}, len(b.GroupOver) > 0
	for _, c := range b.conditions {
		s.tests, deciding = append(s.tests, test{c, newColumn(c.name)}), append(deciding, c.name)
	}
	if grouped {
		s.groups, deciding = newGrouper(b.GroupOver), append(deciding, b.Columns...)
	}
	offered := newNameSet()
	err = b.source.EachJob(ctx, b.unpaged(0), func(job store.Job) error {
		rows := []Row{{Job: &job, Parameters: ParametersOf(job), Values: job.Metrics}}
		if b.Names || grouped || b.Project != "" {
			rows[0].Project = ProjectOf(job)
		}
		if b.Names {
			offered.add(rows[0])
		}
		if project := rows[0].Project; b.Project != "" && project != b.Project && filepath.Base(project) != b.Project {
			return nil
		}
		err := b.complete(ctx, rows, deciding, grouped && b.Sizes)
		if err == nil {
			s.take(rows[0])
		}
		return err
	})
	if err == nil {
		table, err = s.finish()
	}
	if err != nil {
		return table, err
	}
	if s.page.isAmbiguous() {
		b.SortBy = metricPrefix + b.SortBy
		return b.fromAllJobs(ctx)
	}
	if b.Names {
		table.Names = offered.sorted()
	}
	if grouped {
		return table, nil
	}
	for i, row := range table.Rows {
		table.Rows[i].Project = ProjectOf(*row.Job)
	}
	return table, b.complete(ctx, table.Rows, b.Columns, b.Sizes)
}

func (s *scan) take(row Row) {
	if len(s.tests) > 0 {
		s.names.add(row)
	}
	for _, t := range s.tests {
		if !t.holds(t.cell(row)) {
			return
		}
	}
	if s.groups != nil {
		s.groups.add(row)
	} else {
		s.page.add(row)
	}
}

func (s *scan) finish() (table Table, err error) {
	for _, t := range s.tests {
		if err := t.checkAsCondition(); err != nil {
			return table, err
		}
		if remark := s.names.lacking(t.column.name); remark != "" {
			table.Remarks = append(table.Remarks, remark)
		}
	}
	if s.groups != nil {
		if err := s.groups.check(); err != nil {
			return table, err
		}
		for _, row := range s.groups.rows() {
			s.page.add(row)
		}
	}
	s.page.trim()
	table.Rows, table.Total = []Row{}, s.page.total
	for _, e := range s.page.entries[min(s.Offset, len(s.page.entries)):] {
		table.Rows = append(table.Rows, e.row)
	}
	return table, s.page.checkUnits()
}

// page keeps the first rows in a column's order. Those that have nothing to compare come last either way, and ties keep their order.
type page struct {
	*column
	descending bool
	// size is how many rows are wanted, or 0 for all. total counts those that came.
	size, total int
	entries     []*entry
	// last is the last of the wanted entries, once there have been enough.
	last *entry
}

type entry struct {
	row        Row
	cell       string
	comparable bool
	position   int
}

func (p *page) add(row Row) {
	next := entry{row: row, position: p.total}
	if p.total++; p.name != "" {
		next.cell, next.comparable = p.cell(row)
	}
	if p.last != nil && p.compare(&next, p.last) > 0 {
		return
	}
	if p.entries = append(p.entries, new(next)); len(p.entries) == 2*p.size {
		p.trim()
	}
}

func (p *page) trim() {
	if slices.SortFunc(p.entries, p.compare); p.size > 0 && len(p.entries) >= p.size {
		p.entries, p.last = slices.Delete(p.entries, p.size, len(p.entries)), p.entries[p.size-1]
	}
}

func (p *page) compare(a, b *entry) (order int) {
	switch {
	case a.comparable && b.comparable && p.descending:
		order = compareValues(b.cell, a.cell)
	case a.comparable && b.comparable:
		order = compareValues(a.cell, b.cell)
	case a.comparable:
		return -1
	case b.comparable:
		return 1
	}
	return cmp.Or(order, a.position-b.position)
}
