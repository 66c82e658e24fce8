package postgres

import (
	"context"
	"strconv"
	"strings"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
)

// The type money is a count of a currency's smallest unit. Only lc_monetary says
// how many digits of it lie behind the point, and we read under the locale C,
// which has two. Where the source has another number, its money is a decimal.
const usualMoneyScale = 2

// moneyScale asks how many digits the database's own lc_monetary has behind the point.
func (c catalog) moneyScale(ctx context.Context) (int, error) {
	text, err := c.Value(ctx, "SET LOCAL lc_monetary TO DEFAULT; SELECT scale(1::money::numeric)")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(text)
}

func (b *baseline) moneyScale() int {
	if b.MoneyScale == nil {
		return usualMoneyScale
	}
	return *b.MoneyScale
}

// withMoneyScale returns the type that a column has in events.
func withMoneyScale(t event.Type, scale int) event.Type {
	amount := event.Type{Kind: event.KindDecimal, Precision: 19, Scale: scale}
	switch {
	case scale == usualMoneyScale:
	case t.Native == "money":
		return amount
	case t.Native == "money[]":
		return event.Type{Kind: event.KindArray, Element: &amount}
	}
	return t
}

// rescaleMoney takes another scale into use. The amounts that were logged under the old one were wrong.
func (tr *tracker) rescaleMoney(scale int) {
	if scale == tr.baseline.moneyScale() {
		return
	}
	old := tr.style()
	tr.baseline.MoneyScale = &scale
	tr.keepBaseline()
	for _, t := range tr.tablesWhere(isFollowing) {
		before := t.define(old)
		after := t.define(tr.style())
		changes := schemadiff.Diff(before.Table, after.Table, schemadiff.ByName(before.names, after.names))
		var columns []string
		for _, c := range changes {
			tr.sendDDL(t, c)
			columns = append(columns, c.Column)
		}
		tr.Keep(t)
		if len(columns) > 0 && t.filled() {
			tr.diverge(t, "the amounts of "+strings.Join(columns, ", ")+" were read with another number of decimal places than the source's lc_monetary has")
		}
	}
}
