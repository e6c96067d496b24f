//! Mixtures seen through a window that leaves their weights alone: the limits of each row, or the range
//! of a histogram.

use super::Interval;
use super::ufunc;
use crate::data::Censoring;
use crate::error::Result;
use crate::expr::{Expr, Graph, Machine, Tape};
use crate::model::resolved::Step;
use crate::model::{Arg, Definition, Formula, Mixture, Model, ModelSpec, Part, Scope, compiled};
use crate::real::Real;
use crate::refuse;

/// The limits of a window, ends included; `None` leaves a side open.
pub type Truncation = [Option<Arg>; 2];

/// What two intervals have in common.
pub(crate) fn meet<'g>([a, b]: Interval<'g>, [c, d]: Interval<'g>) -> Interval<'g> {
    [a.zip(c).map(|(a, c)| a.max(c)).or(a).or(c), b.zip(d).map(|(b, d)| b.min(d)).or(b).or(d)]
}

impl Arg {
    /// A function of it and another.
    fn joined(&self, function: &str, other: &Self) -> Self {
        let (mut steps, offset) = (self.0.clone(), self.0.len() as u32);
        steps.extend(other.0.iter().map(|&step| match step {
            Step::Power(base, n) => Step::Power(base + offset, n),
            Step::Apply(ufunc, args) => Step::Apply(ufunc, args.map(|at| at + offset)),
            Step::Pick { key, first, count } => {
                Step::Pick { key: key + offset, first: first + offset, count }
            }
            input => input,
        }));
        let ufunc = ufunc::find(function).expect("the function is known") as u8;
        steps.push(Step::Apply(ufunc, [offset - 1, steps.len() as u32 - 1, 0]));
        Self(steps)
    }
}

impl Part {
    /// The law of those of its values that lie in a window.
    pub fn inside(&self, truncation: &Truncation) -> Self {
        let mut part = self.clone();
        let own = match &mut part {
            Self::Leaf(leaf) => &mut leaf.truncation,
            Self::Mixture(mixture) => &mut mixture.truncation,
            Self::Gaussian(_) | Self::Joint(_) => return part,
        };
        for ((own, limit), tighter) in own.iter_mut().zip(truncation).zip(["maximum", "minimum"]) {
            if let Some(limit) = limit {
                *own = Some(own.as_ref().map_or(limit.clone(), |own| own.joined(tighter, limit)));
            }
        }
        part
    }
}

impl Mixture {
    pub(crate) fn column(&self) -> usize {
        self.parts[0].columns()[0]
    }

    pub fn is_selected(&self) -> bool {
        self.truncation != [None, None]
    }
}

impl<'g> Scope<'g> {
    /// A window on a mixture's column, as an interval.
    fn interval_of(&self, mixture: &Mixture, truncation: &Truncation) -> Interval<'g> {
        self.interval(truncation, mixture.parts[0].leaves().iter().any(|leaf| leaf.family.is_discrete()))
    }

    /// The same scope, in which a column is known only to lie in an interval.
    pub(super) fn knowing(&self, column: usize, interval: Interval<'g>) -> Self {
        let mut scope = self.clone();
        scope.uppers.resize(self.kinds.len(), self.number(0.0));
        let unused = self.number(0.0);
        (scope.kinds[column], scope.columns[column], scope.uppers[column]) = match interval {
            [None, None] => (Censoring::Absent, unused, unused),
            [Some(low), None] => (Censoring::Above, low, unused),
            [None, Some(high)] => (Censoring::Below, high, unused),
            [Some(low), Some(high)] => (Censoring::Between, low, high),
        };
        scope
    }

    /// The log of each component's probability of a window.
    fn log_chances(&self, mixture: &Mixture, truncation: &Truncation) -> Vec<Expr<'g>> {
        let mut scope = self.knowing(mixture.column(), self.interval_of(mixture, truncation));
        scope.trusting = false;
        mixture.parts.iter().map(|part| scope.log_probability(part)).collect()
    }

    /// The log of the share of a mixture's population that its window selects.
    pub(crate) fn log_selected(&self, mixture: &Mixture) -> Expr<'g> {
        self.knowing(mixture.column(), self.interval_of(mixture, &mixture.truncation))
            .log_blend(mixture, &self.shares(mixture))
    }

    /// The log-probability of a row, given that the mixture's window has selected it.
    pub(crate) fn selected_log_probability(&self, mixture: &Mixture) -> Expr<'g> {
        let (column, shares) = (mixture.column(), self.shares(mixture));
        let in_population = if self.kinds[column] == Censoring::Exact {
            let [low, high] = [(0, f64::MIN), (1, f64::MAX)].map(|(k, open)| {
                mixture.truncation[k].as_ref().map_or(self.number(open), |arg| self.eval(arg))
            });
            self.columns[column].within(low, high).select(self.log_blend(mixture, &shares), f64::NEG_INFINITY)
        } else {
            let interval = meet(self.censoring(column), self.interval_of(mixture, &mixture.truncation));
            self.knowing(column, interval).log_blend(mixture, &shares)
        };
        in_population - self.log_selected(mixture)
    }

    /// Each component's share of the rows that the mixture's window selects.
    pub fn selected_shares(&self, mixture: &Mixture) -> Vec<Expr<'g>> {
        if !mixture.is_selected() {
            return self.shares(mixture);
        }
        let (chances, all) = (self.log_chances(mixture, &mixture.truncation), self.log_selected(mixture));
        self.shares(mixture)
            .into_iter()
            .zip(chances)
            .map(|(share, log)| (share.ln() + log - all).exp())
            .collect()
    }

    /// The rows that an extended mixture expects in the data: in a histogram, those within its range.
    pub fn expected_rows(&self, model: &Model, mixture: &Mixture) -> Expr<'g> {
        let range = model.place_of_extended(mixture.column()).and_then(|k| model.ranges.get(k));
        let Some(range) = range.filter(|range| **range != [None, None]) else { return self.total(mixture) };
        let each = self.amounts(mixture).into_iter().zip(self.log_chances(mixture, range));
        each.fold(self.number(0.0), |sum, (amount, log)| sum + amount * log.exp())
    }
}

impl Model {
    /// Refuses to fit yields under limits that differ by row, which would hold each component's share the
    /// same in every window.
    pub fn check_yields(&self) -> Result<()> {
        for (k, part) in
            self.root.factors().iter().enumerate().filter(|(_, part)| matches!(part, Part::Mixture(_)))
        {
            if let (Part::Mixture(Mixture { extended: true, .. }), ModelSpec::Truncated { low, high, .. }) =
                (part, self.factor_law(k))
                && low.iter().chain(high).any(Formula::has_columns)
            {
                refuse!(
                    Model,
                    "a yield counts the rows in one window, and these limits differ by row; leave out extended=True, and the weights are the population's"
                );
            }
        }
        Ok(())
    }

    /// The model for a histogram with these outer edges, or for rows if there are none; `None` if that
    /// is the model itself. It differs only where the edges leave out some of an extended mixture's rows.
    pub fn with_ranges(&self, edges: impl Fn(usize) -> Option<[f64; 2]>) -> Result<Option<Self>> {
        let cuts_off = |mixture: &Mixture, [low, high]: &[f64; 2]| {
            mixture.parts.iter().flat_map(Part::leaves).any(|leaf| {
                let limit =
                    |k: usize, open| leaf.truncation[k].as_ref().map_or(open, |arg| self.value(arg, &[]));
                limit(0, f64::NEG_INFINITY) < *low || limit(1, f64::INFINITY) > *high
            })
        };
        let range = |own: &Mixture| Some(edges(own.column()).filter(|edges| cuts_off(own, edges))?.map(Real));
        let mut ranges: Vec<_> = self.all_extended().into_iter().map(range).collect();
        while ranges.pop_if(|last| last.is_none()).is_some() {}
        (ranges != self.definition.ranges)
            .then(|| Self::define(Definition { ranges, ..self.definition.clone() }))
            .transpose()
    }

    /// The rows that its extended mixture expects in the data.
    pub fn expected_in_range(&self, values: &[f64]) -> f64 {
        let tape = compiled(&[self], "expected rows", || {
            let graph = Graph::default();
            let rows = self.extended().map(|mixture| Scope::new(&graph, self).expected_rows(self, mixture));
            Tape::new(&graph, &[rows.unwrap_or(graph.number(f64::NAN))], &[])
        });
        Machine::new(&tape, &self.inputs(values)).output(0)[0]
    }

    /// The outer edges of the histogram that its extended mixture is fitted to, if that has this column.
    pub fn range_of(&self, column: usize) -> Option<[f64; 2]> {
        let range = (*self.definition.ranges.get(self.place_of_extended(column)?)?)?;
        Some(range.map(|edge| edge.0))
    }

    /// The place among its extended mixtures of that of a column.
    fn place_of_extended(&self, column: usize) -> Option<usize> {
        self.all_extended().iter().position(|mixture| mixture.column() == column)
    }
}
