//! Densities, tails, quantiles, log-likelihoods and samples of a model with known parameters.

use std::sync::Arc;

use super::resolved::Shape;
use super::{Model, Part, Purpose, Scope, Source, compiled};
use crate::data::{Censoring, Column, Dataset, Kinds, Layout, Observations};
use crate::error::{Result, show};
use crate::expr::{Expr, Graph, Machine, Rows, Tape, Tier};
use crate::family::Side;
use crate::math::simd::*;
use crate::parallel::Control;
use crate::random::Seed;
use crate::{function, refuse};

/// A function of each value or row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    Logpdf,
    Pdf,
    Tail(Side),
    LogTail(Side),
    Quantile(Side),
}

/// Machines for a model with nothing free, kept so that a small call costs no set-up.
#[derive(Default)]
pub struct Pointwise {
    queries: Vec<(Query, Machine)>,
    loglik: Option<(Layout, Machine)>,
    sampler: Option<Machine>,
}

/// `value` strictly between `low` and `high`, and elsewhere NaN.
#[inline(always)]
fn between<S: Simd>(x: V<S>, value: V<S>, low: V<S>, high: V<S>) -> V<S> {
    (x.simd_gt(low) & x.simd_lt(high)).select(value, splat(x.simd, f64::NAN))
}

// Each gives a formula's `value` where that holds, a limit beyond, and NaN where there is no answer.
function!(DENSITY_ENDS, 0.1, uniform = 0b11100, |x, value, low, high, none| {
    (x.simd_lt(low) | x.simd_gt(high)).select(none, x.simd_ge(low).select(value, splat(x.simd, f64::NAN)))
});
function!(WHOLE_OR, 0.05, uniform = 0b10, |x, otherwise| x.floor().simd_lt(x).select(otherwise, x));
function!(TAIL_ENDS, 0.1, uniform = 0b111100, |x, value, low, high, first, last| {
    x.simd_le(low).select(first, x.simd_ge(high).select(last, between(x, value, low, high)))
});
function!(QUANTILE_ENDS, 0.1, uniform = 0b111100, |p, value, low, high, first, last| {
    p.simd_eq(low).select(first, p.simd_eq(high).select(last, between(p, value, low, high)))
});

impl<'g> Scope<'g> {
    /// True where the row's values are finite and the model's arguments are valid.
    pub fn is_sound(&self, model: &Model) -> Expr<'g> {
        let present =
            self.columns.iter().enumerate().filter(|(c, _)| self.kinds.get(*c) != Some(&Censoring::Absent));
        present.fold(self.valid(&model.root), |all, (_, x)| all.and(x.within(f64::MIN, f64::MAX)))
    }

    /// A query's value, or NaN where it has none.
    fn answer(&self, model: &Model, query: Query) -> Expr<'g> {
        let (root, x) = (&model.root, self.columns[0]);
        let in_full = |log: Expr<'g>| if query == Query::Pdf { log.gathered().exp() } else { log.gathered() };
        if model.is_table() || self.kinds[0] != Censoring::Exact {
            return self.is_sound(model).select(in_full(self.log_probability(root)), f64::NAN);
        }
        // A lone family's formulas go bare, since the last step deals with the ends of its support.
        let lone = match root {
            Part::Leaf(leaf)
                if leaf.truncation == [None, None] && matches!(leaf.family, Shape::Family(_)) =>
            {
                Some((&leaf.family, self.args(&leaf.args)))
            }
            _ => None,
        };
        let whole_line = [f64::NEG_INFINITY, f64::INFINITY].map(|end| self.number(end));
        let [low, high] = lone.as_ref().map_or(whole_line, |(family, args)| family.support(args));
        let is_discrete = lone.as_ref().is_some_and(|(family, _)| family.is_discrete());
        let valid = self.valid(root);
        let finish = |function, x, value, others: &[Expr<'g>]| {
            let others = others.iter().map(|&other| valid.select(other, f64::NAN));
            self.graph.call(function, &[x, value].into_iter().chain(others).collect::<Vec<_>>())
        };
        let in_order = |side, [a, b]: [Expr<'g>; 2]| if side == Side::Lower { [a, b] } else { [b, a] };
        match query {
            Query::Logpdf | Query::Pdf => {
                let log =
                    lone.map_or_else(|| self.log_probability(root), |(family, args)| family.logpdf(x, &args));
                let none = self.number(if query == Query::Pdf { 0.0 } else { f64::NEG_INFINITY });
                let x = if is_discrete {
                    self.graph.call(&WHOLE_OR, &[x, self.number(f64::INFINITY)])
                } else {
                    x
                };
                finish(&DENSITY_ENDS, x, in_full(log), &[low.max(f64::MIN), high.min(f64::MAX), none])
            }
            Query::Tail(side) | Query::LogTail(side) => {
                let (x, low) = if is_discrete { (x.floor(), low - 1.0) } else { (x, low) };
                let is_log = query == Query::LogTail(side);
                let tail = match lone {
                    Some((family, args)) if is_log => family.log_tail(x, &args, side),
                    Some((family, args)) => family.tail(x, &args, side),
                    None => self.tail(root, x, side, is_log),
                };
                let limits = if is_log { [f64::NEG_INFINITY, 0.0] } else { [0.0, 1.0] };
                let [first, last] = in_order(side, limits.map(|limit| self.number(limit)));
                finish(&TAIL_ENDS, x, tail, &[low, high, first, last])
            }
            Query::Quantile(side) => {
                let p = if lone.is_some() {
                    x
                } else {
                    x.within(5e-324, 1.0 - f64::EPSILON / 2.0).select(x, 0.5)
                };
                let [first, last] = in_order(side, self.ends(root));
                finish(
                    &QUANTILE_ENDS,
                    x,
                    self.quantile(root, p, side),
                    &[self.number(0.0), self.number(1.0), first, last],
                )
            }
        }
    }
}

impl Model {
    fn query_machine(&self, values: &[f64], query: Query, kinds: &Kinds) -> Machine {
        let tape = compiled(&[self], ("query", query, kinds, self.is_table()), || {
            let graph = Graph::default();
            Tape::new(&graph, &[], &[Scope::new(&graph, self).on(0, kinds).answer(self, query)])
        });
        Machine::new(&tape, &self.inputs(values))
    }

    /// A machine whose row output is the log-probability, as [`Model::log_probabilities`] gives it.
    pub fn logpdf_machine(&self, values: &[f64], kinds: &Kinds) -> Machine {
        self.query_machine(values, Query::Logpdf, kinds)
    }

    /// The log-probability of each row of one of a data set's tables; NaN where it has none.
    pub fn log_probabilities(
        &self,
        values: &[f64],
        data: &Dataset,
        table: usize,
        control: &Control,
    ) -> Result<Vec<f64>> {
        let mut logs = vec![0.0; data.groups[table].len];
        let mut machine = self.logpdf_machine(values, &data.layout.groups[table]);
        machine.fill(&data.groups[table].rows(), Seed(0), &mut [&mut logs], control)?;
        Ok(logs)
    }

    /// Computes the log-likelihood in its data tier.
    pub fn loglik_tape(&self, layout: &Layout, purpose: Purpose) -> Arc<Tape> {
        compiled(&[self], ("loglik", layout, purpose), || {
            let graph = Graph::default();
            let scope = Scope::new(&graph, self);
            Tape::new(
                &graph,
                &[scope.loglik(self, layout, purpose, graph.number(1.0)) + scope.constraints(self)],
                &[],
            )
        })
    }

    /// The log-likelihood at `values`. `quick` is a machine for [`Purpose::Once`] that is bound to them.
    pub fn loglik(
        &self,
        quick: &mut Machine,
        values: &[f64],
        data: &Dataset,
        control: &Control,
    ) -> Result<f64> {
        let tables = data.tables();
        quick.run(Tier::Data, &tables, control)?;
        if quick.output(0)[0].is_finite() {
            return Ok(quick.output(0)[0]);
        }
        self.check_finite(data)?;
        let mut careful =
            Machine::new(&self.loglik_tape(&data.layout, Purpose::Careful), &self.inputs(values));
        careful.run(Tier::Data, &tables, control)?;
        if !careful.output(0)[0].is_nan() {
            return Ok(careful.output(0)[0]);
        }
        // Rows of zero density beside rows of infinite density, or under negative weights.
        data.groups.iter().try_for_each(|group| self.check_arguments(values, group))?;
        self.check_possible(values, data)?;
        Err(self.explain_nan(values, data))
    }

    /// Draws the modelled columns, given the covariates as the model's columns of table 0.
    pub fn sampler(&self, values: &[f64]) -> Machine {
        let windows = self.windows(values);
        let tape = compiled(&[self], ("sample", &windows), || {
            let graph = Graph::default();
            let mut scope = Scope::new(&graph, self);
            scope.draw(&self.root, &mut Source::Planned(windows.clone().into_iter()));
            let covariates = scope.columns[self.modelled..].iter();
            let valid =
                covariates.fold(scope.valid(&self.root), |all, x| all.and(x.within(f64::MIN, f64::MAX)));
            let columns: Vec<_> =
                scope.columns[..self.modelled].iter().map(|&x| valid.select(x, f64::NAN)).collect();
            Tape::new(&graph, &[], &columns)
        });
        Machine::new(&tape, &self.inputs(values))
    }

    /// Fills `out`, a slice for each modelled column, with random rows.
    pub fn sample(
        &self,
        sampler: &mut Machine,
        values: &[f64],
        given: &[&[f64]],
        seed: Seed,
        out: &mut [&mut [f64]],
        control: &Control,
    ) -> Result<()> {
        let len = out[0].len();
        if given.len() != self.columns.len() - self.modelled {
            refuse!(
                Model,
                "the model depends on {}, which it does not model; pass its values as given=",
                self.label(self.modelled)
            );
        }
        if let Some(c) = given.iter().position(|column| column.len() != len) {
            refuse!(
                Data,
                "given {} has {} rows, and {len} are to be drawn",
                self.label(self.modelled + c),
                given[c].len()
            );
        }
        let rows = Rows::new(std::iter::repeat_n(&[][..], self.modelled).chain(given.iter().copied()), len);
        if !sampler.fill(&rows, seed, out, control)? {
            return Ok(());
        }
        // A column's NaN hides the earlier columns' values, so draw those again without the checks.
        let graph = Graph::default();
        let mut scope = Scope::new(&graph, self);
        scope.draw(&self.root, &mut Source::Planned(self.windows(values).into_iter()));
        let tape = Arc::new(Tape::new(&graph, &[], &scope.columns[..self.modelled]));
        Machine::new(&tape, &self.inputs(values)).fill(&rows, seed, out, control)?;
        let data = Dataset::new(
            self,
            &Observations::plain(out.iter().map(|column| &**column).chain(given.iter().copied())),
        )?;
        let blank = vec![0.0; len];
        let covariates =
            Observations::plain(std::iter::repeat_n(&blank[..], self.modelled).chain(given.iter().copied()));
        self.check_finite(&Dataset::new(self, &covariates)?)?;
        self.check_arguments(values, &data.groups[0])?;
        let is_dip = |arg| self.value(arg, values) < 0.0;
        if self.root.mixtures().iter().any(|own| own.parts[0].columns().len() > 1 && own.given().any(is_dip))
        {
            refuse!(
                Model,
                "a Mixture of several columns cannot be sampled while a yield or weight is negative"
            );
        }
        refuse!(Model, "{} cannot be sampled: its arithmetic overflows or gives NaN", self.definition.spec)
    }
}

impl Pointwise {
    fn machine(&mut self, model: &Model, query: Query, kinds: &[Censoring]) -> &mut Machine {
        let at = self.queries.iter().position(|(known, _)| *known == query).unwrap_or_else(|| {
            self.queries.push((query, model.query_machine(&[], query, &kinds.into())));
            self.queries.len() - 1
        });
        &mut self.queries[at].1
    }

    /// Answers a query for each row. Only the densities accept tables or censored data.
    pub fn query(
        &mut self,
        model: &Model,
        query: Query,
        data: &Observations,
        out: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        model.require_fixed()?;
        if model.is_table() && !matches!(query, Query::Logpdf | Query::Pdf) {
            refuse!(
                Model,
                "tails and quantiles belong to a distribution of one column, not to a model of a table"
            );
        }
        if model.has_levels() && !matches!(query, Query::Logpdf | Query::Pdf) {
            refuse!(Model, "a Categorical's levels have no order, so it has no tails or quantiles");
        }
        // Plain values need no data set, unless something is wrong with them.
        if let (1, [Column::Values(x)]) = (model.columns.len(), &data.columns[..]) {
            let machine = self.machine(model, query, &[Censoring::Exact]);
            if !machine.fill(&Rows::new([*x], x.len()), Seed(0), &mut [&mut *out], control)? {
                return Ok(());
            }
        }
        if data.columns.iter().any(|column| column.limits().is_none()) {
            refuse!(Data, "a Histogram has no rows to give a density for; use loglik");
        }
        let data = Dataset::new(model, data)?;
        let has_nan = match &data.layout.groups[..] {
            [kinds] if kinds.iter().all(|&kind| kind == Censoring::Exact) => self
                .machine(model, query, kinds)
                .fill(&data.groups[0].rows(), Seed(0), &mut [out], control)?,
            [_, ..] if !matches!(query, Query::Logpdf | Query::Pdf) => {
                refuse!(Data, "tails and quantiles take plain numbers, not Censored ones")
            }
            all => {
                for (group, kinds) in data.groups.iter().zip(all) {
                    let mut values = vec![0.0; group.len];
                    model.query_machine(&[], query, kinds).fill(
                        &group.rows(),
                        Seed(0),
                        &mut [&mut values],
                        control,
                    )?;
                    values
                        .into_iter()
                        .enumerate()
                        .for_each(|(row, value)| out[group.row_number(row)] = value);
                }
                out.iter().any(|x| x.is_nan())
            }
        };
        if !has_nan {
            return Ok(());
        }
        if !model.is_table() && data.layout.is_exact(0) {
            let x = &data.groups[0].columns[0];
            let is_level = matches!(query, Query::Quantile(_));
            match x.iter().position(|x| x.is_nan() || is_level && !(0.0..=1.0).contains(x)) {
                Some(row) if x[row].is_nan() => refuse!(Data, "the data has a missing value at row {row}"),
                Some(row) => refuse!(
                    Data,
                    "a probability is {} at row {row}; it must lie between 0 and 1",
                    show(x[row])
                ),
                None => model.check_arguments(&[], &data.groups[0])?,
            }
        }
        Err(model.explain_nan(&[], &data))
    }

    pub fn loglik(&mut self, model: &Model, data: &Observations, control: &Control) -> Result<f64> {
        model.require_fixed()?;
        match data.model_for(model)? {
            Some(other) => Self::default().loglik_of(&other, data, control),
            None => self.loglik_of(model, data, control),
        }
    }

    fn loglik_of(&mut self, model: &Model, data: &Observations, control: &Control) -> Result<f64> {
        let data = Dataset::new(model, data)?;
        self.loglik.take_if(|(layout, _)| *layout != data.layout);
        let (_, machine) = self.loglik.get_or_insert_with(|| {
            (
                data.layout.clone(),
                Machine::new(&model.loglik_tape(&data.layout, Purpose::Once), &model.constants),
            )
        });
        model.loglik(machine, &[], &data, control)
    }

    pub fn sample(
        &mut self,
        model: &Model,
        given: &[&[f64]],
        seed: Seed,
        out: &mut [&mut [f64]],
        control: &Control,
    ) -> Result<()> {
        model.require_fixed()?;
        model.sample(
            self.sampler.get_or_insert_with(|| model.sampler(&[])),
            &[],
            given,
            seed.child("sample"),
            out,
            control,
        )
    }
}
