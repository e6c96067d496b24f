//! A user's columns, sorted into tables whose rows are all observed in the same way.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

use super::{Model, Part, Scope};
use crate::error::{Result, show};
use crate::expr::{Expr, Rows};
use crate::refuse;

/// The most ways of censoring that the rows of one table may show between them.
const MAX_GROUPS: usize = 256;

/// A column as the user gave it.
#[derive(Clone, Copy)]
pub enum Column<'a> {
    Values(&'a [f64]),
    /// Each value lies in `(low, high]`, or is exact where the two are equal.
    Censored {
        low: &'a [f64],
        high: &'a [f64],
    },
    Histogram {
        counts: &'a [f64],
        edges: &'a [f64],
    },
}

/// One column for each of the model's, and what goes with the rows.
#[derive(Clone, Default)]
pub struct Observations<'a> {
    pub columns: SmallVec<[Column<'a>; 2]>,
    pub counts: Option<&'a [f64]>,
    pub weights: Option<&'a [f64]>,
    pub drop_missing: bool,
}

/// What is known of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Censoring {
    Exact,
    Above,
    Below,
    Between,
    Absent,
}

pub type Kinds = SmallVec<[Censoring; 8]>;

/// The structure of a data set. A table holds the model's columns, their upper limits, the rows'
/// weights and an extra column: the weights' variances or, in a match, the values to reach.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub groups: SmallVec<[Kinds; 1]>,
    pub width: usize,
    pub weighted: bool,
}

#[derive(Clone)]
pub struct Table<'a> {
    pub columns: Vec<Cow<'a, [f64]>>,
    pub len: usize,
    /// The user's number for each row; empty if they are the same.
    origin: Cow<'a, [u32]>,
}

#[derive(Clone)]
pub struct Dataset<'a> {
    pub layout: Layout,
    pub groups: Vec<Table<'a>>,
    /// The observations that it stands for: rows, or their counts.
    pub size: f64,
}

impl Censoring {
    fn of(low: f64, high: f64) -> Self {
        // A table, since censoring follows no pattern that a branch could learn.
        const KINDS: [Censoring; 5] =
            [Censoring::Between, Censoring::Above, Censoring::Below, Censoring::Absent, Censoring::Exact];
        let open = 2 * usize::from(low == f64::NEG_INFINITY) + usize::from(high == f64::INFINITY);
        KINDS[open.max(4 * usize::from(low == high))]
    }
}

impl Layout {
    pub fn upper(width: usize, column: usize) -> usize {
        width + column
    }

    pub fn weight_column(&self) -> usize {
        2 * self.width
    }

    pub fn extra_column(&self) -> usize {
        2 * self.width + 1
    }

    pub fn weights<'g>(&self, scope: &Scope<'g>, table: usize) -> Option<Expr<'g>> {
        self.weighted.then(|| scope.graph.column(table, self.weight_column()))
    }

    /// Whether it is one table of exact values, with no weights.
    pub fn is_plain(&self) -> bool {
        !self.weighted
            && matches!(&self.groups[..], [kinds] if kinds.iter().all(|&kind| kind == Censoring::Exact))
    }

    /// Whether some row gives the exact value of a column.
    pub fn has_exact(&self, column: usize) -> bool {
        self.groups.iter().any(|kinds| kinds[column] == Censoring::Exact)
    }

    /// Whether every value is censored, binned or absent, so that the likelihood is bounded.
    pub fn has_no_exact(&self) -> bool {
        !self.groups.iter().any(|kinds| kinds.contains(&Censoring::Exact))
    }

    /// Whether every row gives the exact value of a column.
    pub fn is_exact(&self, column: usize) -> bool {
        self.groups.iter().all(|kinds| kinds[column] == Censoring::Exact)
    }
}

impl<'a> Table<'a> {
    fn empty(width: usize) -> Self {
        Self { columns: vec![Cow::Borrowed(&[][..]); 2 * width + 2], len: 0, origin: Cow::default() }
    }

    /// A table of these columns; the longest sets the rows.
    pub fn of(columns: Vec<Vec<f64>>) -> Self {
        let len = columns.iter().map(Vec::len).max().unwrap_or(0);
        Self { columns: columns.into_iter().map(Cow::Owned).collect(), len, origin: Cow::default() }
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows::new(self.columns.iter().map(|column| &**column), self.len)
    }

    pub fn row_number(&self, row: usize) -> usize {
        self.origin.get(row).map_or(row, |&number| number as usize)
    }

    /// Every `step`th row.
    pub fn thinned(&self, step: usize) -> Table<'static> {
        let thin = |column: &Cow<[f64]>| Cow::Owned(column.iter().step_by(step).copied().collect());
        Table {
            columns: self.columns.iter().map(thin).collect(),
            len: self.len.div_ceil(step),
            origin: Cow::default(),
        }
    }
}

impl<'a> Column<'a> {
    /// The lower and upper limits of its rows; `None` for a histogram.
    pub fn limits(self) -> Option<[&'a [f64]; 2]> {
        match self {
            Self::Values(values) => Some([values, values]),
            Self::Censored { low, high } => Some([low, high]),
            Self::Histogram { .. } => None,
        }
    }

    /// Refuses limits or bins that make no sense. Rows that are wholly missing are left for the data set to judge.
    pub fn check(self) -> Result<()> {
        match self {
            Self::Values(_) => {}
            Self::Censored { low, high } => {
                let is_bad = |(&low, &high): (&f64, &f64)| {
                    low > high || low == f64::INFINITY || high == f64::NEG_INFINITY
                };
                // Dropping such rows as missing would drop just the largest values, or the smallest.
                let is_half_known = |(&low, &high): (&f64, &f64)| {
                    low.is_nan() && high.is_finite() || low.is_finite() && high.is_nan()
                };
                if let Some(row) = low.iter().zip(high).position(is_half_known) {
                    let (side, open) = if low[row].is_nan() { ("low", "-inf") } else { ("high", "inf") };
                    refuse!(
                        Data,
                        "Censored's {side} is missing at row {row}, and its other limit is not; write {open} for an open end, or leave both limits missing if the value is"
                    );
                }
                if let Some(row) = low.iter().zip(high).position(is_bad) {
                    let (low, high) = (show(low[row]), show(high[row]));
                    refuse!(
                        Data,
                        "Censored has low = {low} and high = {high} at row {row}; they must enclose a finite value"
                    );
                }
            }
            Self::Histogram { counts, edges } => {
                if counts.is_empty() || edges.len() != counts.len() + 1 {
                    refuse!(
                        Data,
                        "Histogram has {} counts and {} edges; it needs bins, and one more edge than counts",
                        counts.len(),
                        edges.len()
                    );
                }
                if let Some(at) = edges.windows(2).position(|pair| !(pair[0] < pair[1])) {
                    refuse!(
                        Data,
                        "Histogram's edge {} is {} and the next is {}; edges must increase",
                        at,
                        show(edges[at]),
                        show(edges[at + 1])
                    );
                }
                check_counts("Histogram's counts", counts, false)?;
            }
        }
        Ok(())
    }
}

fn check_counts(what: &str, counts: &[f64], may_miss: bool) -> Result<()> {
    match counts
        .iter()
        .position(|&n| !(n >= 0.0 && n.floor() == n && n.is_finite() || may_miss && n.is_nan()))
    {
        Some(row) => refuse!(
            Data,
            "{what} has {} at row {row}; counts must be whole numbers, not negative",
            show(counts[row])
        ),
        None => Ok(()),
    }
}

impl<'a> Observations<'a> {
    pub fn plain(columns: impl IntoIterator<Item = &'a [f64]>) -> Self {
        Self { columns: columns.into_iter().map(Column::Values).collect(), ..Self::default() }
    }

    /// The rows, not counting the bins of histograms.
    pub fn len(&self) -> usize {
        self.columns.iter().find_map(|column| column.limits()).map_or(0, |[low, _]| low.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn check(&self, model: &Model) -> Result<()> {
        self.check_shape(model)?;
        if let Some(counts) = self.counts {
            check_counts("counts", counts, self.drop_missing)?;
        }
        let is_bad = |w: &f64| w.is_infinite() || w.is_nan() && !self.drop_missing;
        if let Some((row, weight)) = self.weights.unwrap_or(&[]).iter().enumerate().find(|(_, w)| is_bad(w)) {
            refuse!(Data, "weights has {} at row {row}; weights must be finite", show(*weight));
        }
        Ok(())
    }

    /// Refuses what is wrong whatever the values are.
    pub fn check_shape(&self, model: &Model) -> Result<()> {
        if self.columns.len() != model.columns.len() {
            refuse!(
                Model,
                "the distribution uses col('{}'); put it in a Model and give it a table",
                model.columns[model.columns.len() - 1]
            );
        }
        let beside = [("counts", self.counts), ("weights", self.weights)];
        for (what, values) in beside.into_iter().filter_map(|(what, values)| Some((what, values?))) {
            if self.columns.iter().any(|column| column.limits().is_none()) {
                refuse!(Data, "{what}= cannot go with a Histogram, which has counts of its own");
            }
            if values.len() != self.len() {
                refuse!(
                    Data,
                    "{what} has {} rows and the data has {}; they must be of equal length",
                    values.len(),
                    self.len()
                );
            }
        }
        for (c, column) in self.columns.iter().enumerate() {
            if column.limits().is_some_and(|limits| limits.iter().any(|limit| limit.len() != self.len())) {
                refuse!(
                    Data,
                    "{} has {} rows and another has {}; they must be of equal length",
                    model.label(c),
                    column.limits().map_or(0, |l| l[0].len()),
                    self.len()
                );
            }
            if !matches!(column, Column::Values(_)) {
                check_incomplete(model, c, column.limits().is_none())?;
            }
        }
        Ok(())
    }

    /// The model whose likelihood these data give, where it is not `model` itself: an extended mixture
    /// must know the range of its histogram.
    pub fn model_for(&self, model: &Model) -> Result<Option<Model>> {
        model.with_range(match model.extended().and_then(|own| self.columns.get(own.parts[0].columns()[0])) {
            Some(Column::Histogram { edges, .. }) => Some([edges[0], edges[edges.len() - 1]]),
            _ => None,
        })
    }
}

/// Refuses a censored or binned column where the model needs its exact values.
fn check_incomplete(model: &Model, column: usize, is_binned: bool) -> Result<()> {
    let (label, how) = (model.label(column), if is_binned { "a Histogram" } else { "Censored" });
    if column >= model.modelled
        || model.root.args().iter().any(|arg| arg.columns().any(|used| used == column))
    {
        refuse!(Model, "{label} is {how}, but the model uses its values through col(); they must be exact");
    }
    let mut is_gaussian = false;
    model
        .root
        .walk(&mut |part| is_gaussian |= matches!(part, Part::Gaussian(g) if g.columns.contains(&column)));
    if is_gaussian {
        refuse!(Model, "{label} is {how}, but a MultivariateNormal needs exact values");
    }
    let is_tied =
        |part: &Part| part.columns().len() > 1 || part.args().iter().any(|arg| arg.columns().count() > 0);
    if is_binned && model.root.factors().iter().any(is_tied) {
        refuse!(
            Model,
            "{label} is a Histogram, which has no rows, so the model's columns cannot depend on each other or on covariates"
        );
    }
    Ok(())
}

impl<'a> Dataset<'a> {
    /// The same rows in some of the columns, of which the first are `modelled`.
    pub fn narrowed(&self, columns: &[usize], modelled: usize) -> Dataset<'_> {
        let uppers = columns.iter().map(|&c| Layout::upper(self.layout.width, c));
        let kept = columns
            .iter()
            .copied()
            .chain(uppers)
            .chain([self.layout.weight_column(), self.layout.extra_column()]);
        let groups = self.groups.iter().map(|group| Table {
            columns: kept.clone().map(|c| Cow::Borrowed(&*group.columns[c])).collect(),
            len: group.len,
            origin: Cow::Borrowed(&group.origin),
        });
        let kinds =
            self.layout.groups.iter().map(|kinds| columns[..modelled].iter().map(|&c| kinds[c]).collect());
        let layout = Layout { groups: kinds.collect(), width: columns.len(), weighted: self.layout.weighted };
        Dataset { layout, groups: groups.collect(), size: self.size }
    }

    /// Borrows plain columns as they are, without reading them.
    pub fn new(model: &Model, data: &Observations<'a>) -> Result<Self> {
        data.check(model)?;
        let (width, len) = (model.columns.len(), data.len());
        let is_binned = data.columns.iter().any(|column| column.limits().is_none());
        let weighted = is_binned || data.counts.is_some() || data.weights.is_some();
        let mut this =
            Self { layout: Layout { groups: smallvec![], width, weighted }, groups: Vec::new(), size: 0.0 };
        let is_plain = |column: &Column| matches!(column, Column::Values(x) if !(data.drop_missing && x.iter().any(|x| x.is_nan())));
        if weighted || !data.columns.iter().all(is_plain) {
            this.sort_rows(model, data)?;
        } else if len > 0 {
            let mut group = Table { len, ..Table::empty(width) };
            for (to, from) in
                group.columns.iter_mut().zip(data.columns.iter().filter_map(|column| column.limits()))
            {
                *to = Cow::Borrowed(from[0]);
            }
            this.layout.groups.push(smallvec![Censoring::Exact; model.modelled]);
            this.groups.push(group);
            this.size = len as f64;
        }
        for (c, column) in data.columns.iter().enumerate() {
            if let Column::Histogram { counts, edges } = column {
                this.add_histogram(model, c, counts, edges);
            }
        }
        Ok(this)
    }

    /// The table for rows of these kinds, kept in a fixed order so that like data sets share a tape.
    fn table(&mut self, kinds: &Kinds) -> usize {
        self.layout.groups.binary_search(kinds).unwrap_or_else(|at| {
            self.layout.groups.insert(at, kinds.clone());
            self.groups.insert(at, Table::empty(self.layout.width));
            at
        })
    }

    fn sort_rows(&mut self, model: &Model, data: &Observations) -> Result<()> {
        let len = data.len();
        if u32::try_from(len).is_err() {
            refuse!(
                Data,
                "the data has {len} rows; with censoring, counts or weights the limit is {}",
                u32::MAX
            );
        }
        let limits: SmallVec<[_; 4]> = data.columns.iter().map(|column| column.limits()).collect();
        let factors =
            |row: usize| [data.counts, data.weights].map(|values| values.map_or(1.0, |values| values[row]));
        // Each column splits the patterns found so far. Pattern 0 is that of the rows left out.
        let mut patterns: Vec<Kinds> = vec![smallvec![], smallvec![Censoring::Absent; model.modelled]];
        let mut pattern_of: Vec<u16> = match self.layout.weighted {
            true => {
                (0..len).map(factors).map(|[count, weight]| u16::from((count * weight).abs() > 0.0)).collect()
            }
            false => vec![1; len],
        };
        for (c, &[low, high]) in
            limits.iter().enumerate().filter_map(|(c, limits)| Some((c, limits.as_ref()?)))
        {
            let before = std::mem::replace(&mut patterns, vec![smallvec![]]);
            let mut next = vec![[u16::MAX; 5]; before.len()];
            next[0] = [0; 5];
            for (row, (pattern, (&low, &high))) in pattern_of.iter_mut().zip(low.iter().zip(high)).enumerate()
            {
                if low.is_nan() || high.is_nan() {
                    *pattern = if data.drop_missing { 0 } else { return Err(model.missing(c, row)) };
                    continue;
                }
                let kind = Censoring::of(low, high);
                let found = &mut next[usize::from(*pattern)][kind as usize];
                if *found == u16::MAX {
                    let mut kinds = before[usize::from(*pattern)].clone();
                    kinds.iter_mut().skip(c).take(1).for_each(|own| *own = kind);
                    *found = patterns.len() as u16;
                    patterns.push(kinds);
                }
                *pattern = *found;
            }
            if patterns.len() > MAX_GROUPS {
                refuse!(
                    Data,
                    "the rows are censored in too many different ways; the limit is {MAX_GROUPS} patterns"
                );
            }
        }
        let mut origins: Vec<Vec<u32>> =
            (0..patterns.len()).map(|k| Vec::with_capacity(len.min(1024 * k))).collect();
        pattern_of.iter().zip(0..).for_each(|(&pattern, row)| origins[usize::from(pattern)].push(row));
        for (kinds, origin) in patterns.iter().zip(origins).skip(1).filter(|(_, origin)| !origin.is_empty()) {
            self.size += data
                .counts
                .map_or(origin.len() as f64, |counts| origin.iter().map(|&row| counts[row as usize]).sum());
            let table = self.table(kinds);
            self.groups[table].origin = origin.into();
        }
        for (group, kinds) in self.groups.iter_mut().zip(&self.layout.groups) {
            let Table { columns, len, origin } = group;
            let gather =
                |values: &[f64]| Cow::Owned(origin.iter().map(|&row| values[row as usize]).collect());
            for (c, limits) in limits.iter().enumerate() {
                match (limits, kinds.get(c)) {
                    (None, _) | (_, Some(Censoring::Absent)) => {}
                    (Some([_, high]), Some(Censoring::Below)) => columns[c] = gather(high),
                    (Some([low, _]), _) => columns[c] = gather(low),
                }
                if let (Some([_, high]), Some(Censoring::Between)) = (limits, kinds.get(c)) {
                    columns[Layout::upper(self.layout.width, c)] = gather(high);
                }
            }
            if self.layout.weighted {
                let each = || origin.iter().map(|&row| factors(row as usize));
                columns[self.layout.weight_column()] = each().map(|[count, weight]| count * weight).collect();
                columns[self.layout.extra_column()] =
                    each().map(|[count, weight]| count * weight * weight).collect();
            }
            *len = origin.len();
        }
        Ok(())
    }

    fn add_histogram(&mut self, model: &Model, column: usize, counts: &[f64], edges: &[f64]) {
        let (bins, total, is_discrete) =
            (counts.len(), counts.iter().sum::<f64>(), model.is_discrete(column));
        // As in NumPy, a bin holds its left edge, and the last its right edge too.
        let edge = |i: usize| if is_discrete && i < bins { edges[i].ceil() - 1.0 } else { edges[i] };
        let mut rows: Vec<_> = (0..bins).map(|i| (i, edge(i), edge(i + 1), counts[i])).collect();
        // A row of negative weight conditions the rest on the outer edges, unless they hold everything.
        if Censoring::of(edge(0), edge(bins)) != Censoring::Absent
            && model.extended().is_none_or(|mixture| mixture.parts[0].columns() != [column])
        {
            rows.push((bins, edge(0), edge(bins), -total));
        }
        for (bin, low, high, count) in rows.into_iter().filter(|row| row.3 != 0.0) {
            let mut kinds: Kinds = smallvec![Censoring::Absent; model.modelled];
            kinds[column] =
                Censoring::of(low, high).max(if low == high { Censoring::Between } else { Censoring::Exact });
            let (table, layout) = (self.table(&kinds), &self.layout);
            let group = &mut self.groups[table];
            let first = if kinds[column] == Censoring::Below { high } else { low };
            let cells = [
                (column, first),
                (Layout::upper(layout.width, column), high),
                (layout.weight_column(), count),
                (layout.extra_column(), count),
            ];
            cells.into_iter().for_each(|(at, value)| group.columns[at].to_mut().push(value));
            group.origin.to_mut().push(bin as u32);
            group.len += 1;
        }
        self.size = self.size.max(total);
    }

    /// The outer edges on which a column is conditioned, if it is a histogram; else the whole line.
    pub fn outer_edges(&self, model: &Model, column: usize) -> [f64; 2] {
        if let Some([low, high]) = model.range_of(column) {
            return [if model.is_discrete(column) { low.ceil() - 1.0 } else { low }, high];
        }
        let (layout, mut edges) = (&self.layout, [f64::NEG_INFINITY, f64::INFINITY]);
        for (group, kinds) in self.groups.iter().zip(&layout.groups) {
            // No other row has a negative variance.
            if group.columns[layout.extra_column()].last().is_some_and(|&variance| variance < 0.0) {
                let last = |c: usize| group.columns[c][group.len - 1];
                match kinds[column] {
                    Censoring::Between => edges = [last(column), last(Layout::upper(layout.width, column))],
                    Censoring::Above => edges[0] = last(column),
                    Censoring::Below => edges[1] = last(column),
                    Censoring::Exact | Censoring::Absent => {}
                }
            }
        }
        edges
    }

    pub fn tables(&self) -> SmallVec<[Rows<'_>; 1]> {
        self.groups.iter().map(Table::rows).collect()
    }

    pub fn len(&self) -> usize {
        self.groups.iter().map(|group| group.len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }
}
