//! Start values: each family's own from the data, and a search for parameters inside expressions.

pub(crate) mod density;
pub(crate) mod thresholds;

use std::borrow::Cow;
use std::sync::Arc;

use self::density::{Hunch, Judge};
use super::search::mixture::partition::{Shares, with_shares};
use super::{Coordinates, Likelihood, Problem};
use crate::error::Result;
use crate::expr::{Expr, Graph, Machine, Rows, Tape, Tier};
use crate::family::Sample;
use crate::math::moments::extremes;
use crate::model::{
    Arg, Censoring, Dataset, Gaussian, Layout, Leaf, Model, Part, Scope, Table, Transform, Unit, Weight,
    compiled,
};
use crate::optimize::Bounds;
use crate::parallel::Control;
use crate::random::Stream;

const EVERYWHERE: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

/// The stretch in which a column's values are known to lie, and half as much again on each side. A limit beyond
/// it, such as 1e9 for "no upper limit", says nothing of where its value is.
fn reach(data: &Dataset, column: usize) -> [f64; 2] {
    let [mut first, mut last] = [f64::INFINITY, f64::NEG_INFINITY];
    for (group, kinds) in data.groups.iter().zip(&data.layout.groups) {
        let (own, upper) = (&group.columns[column], &group.columns[Layout::upper(data.layout.width, column)]);
        let (lows, highs): (&[f64], &[f64]) = match kinds[column] {
            Censoring::Exact => (own, own),
            Censoring::Between => (own, upper),
            Censoring::Above => (own, &[]),
            Censoring::Below => (&[], own),
            Censoring::Absent => continue,
        };
        (first, last) = (first.min(extremes(highs)[0]), last.max(extremes(lows)[1]));
    }
    // Where all the limits overlap, it is their overlap that the values are known to be near.
    let ([first, last], margin) = ([first.min(last), first.max(last)], 0.5 * (last - first).abs());
    if margin.is_normal() { [first - margin, last + margin] } else { EVERYWHERE }
}

/// One exact value for each row: a censored one's limit, a bin's middle. If it `is_weighted`, as it
/// must be for data that are not plain, the model's columns are followed by weights for each modelled one.
pub fn representative<'a>(model: &Model, data: &'a Dataset<'a>, is_weighted: bool) -> Cow<'a, Table<'a>> {
    if !is_weighted {
        return Cow::Borrowed(&data.groups[0]);
    }
    let width = data.layout.width;
    let mut columns = vec![Vec::with_capacity(data.len()); width + model.modelled];
    // One law finds its way from any start, but a mixture's components would be sent after such limits.
    let is_mixture = !model.root.mixtures().is_empty();
    let reaches: Vec<_> = (0..model.modelled)
        .map(|c| if is_mixture && !data.layout.is_exact(c) { reach(data, c) } else { EVERYWHERE })
        .collect();
    for (group, kinds) in data.groups.iter().zip(&data.layout.groups) {
        for c in 0..width {
            let (values, kind) = (&group.columns[c], kinds.get(c).copied().unwrap_or(Censoring::Exact));
            match kind {
                _ if values.len() < group.len => columns[c].extend(std::iter::repeat_n(1.0, group.len)),
                Censoring::Between => {
                    let (rounds, [first, last]) = (model.is_discrete(c), reaches[c]);
                    let middles = values
                        .iter()
                        .zip(&*group.columns[Layout::upper(width, c)])
                        .map(|(low, high)| low.max(first).midpoint(high.min(last)));
                    columns[c].extend(middles.map(|x| if rounds { x.ceil() } else { x }));
                }
                Censoring::Above | Censoring::Below if is_mixture => {
                    let [first, last] =
                        if model.is_discrete(c) { reaches[c].map(f64::round) } else { reaches[c] };
                    columns[c].extend(values.iter().map(|x| x.max(first).min(last)));
                }
                _ => columns[c].extend_from_slice(values),
            }
            let weight =
                |row: usize| group.columns[data.layout.weight_column()].get(row).map_or(1.0, |w| w.max(0.0));
            if c < model.modelled {
                columns[width + c].extend(
                    (0..group.len).map(|row| if kind == Censoring::Absent { 0.0 } else { weight(row) }),
                );
            }
        }
    }
    Cow::Owned(Table::of(columns))
}

/// Computes start values in its data tier, from guesses at the parameters and then quartiles.
///
/// Each component of each mixture reads its share of each row from a column after the table's own.
pub struct Starter {
    pub tape: Arc<Tape>,
    /// For each output, the parameter that it starts; `None` for an argument that is an expression.
    outputs: Vec<Option<usize>>,
    /// For each set of quartiles: the column, and the columns whose product weighs it.
    quartiles: Vec<(usize, Vec<usize>)>,
    /// The unknown parameters that it has no start for.
    pub loose: Vec<usize>,
    shapes: Vec<Shaped>,
}

/// A `Density`'s column, the columns whose product weighs it, and its parameters with their units.
type Shaped = (usize, Vec<usize>, Vec<(usize, Unit)>);

struct Builder<'g, 'a> {
    scope: Scope<'g>,
    known: &'a [bool],
    width: usize,
    is_weighted: bool,
    next_share: usize,
    outputs: Vec<(Option<usize>, Expr<'g>)>,
    quartiles: Vec<(usize, Vec<usize>)>,
    shapes: Vec<Shaped>,
}

impl<'g> Builder<'g, '_> {
    /// The columns that weigh a column's rows, and their product.
    fn weights(&self, column: usize, shares: &[usize]) -> (Vec<usize>, Option<Expr<'g>>) {
        let columns: Vec<usize> = self
            .is_weighted
            .then_some(self.width + column)
            .into_iter()
            .chain(shares.iter().copied())
            .collect();
        let product = columns.iter().map(|&c| self.scope.graph.column(0, c)).reduce(|a, b| a * b);
        (columns, product)
    }

    fn given(&self, arg: &Arg) -> Option<Expr<'g>> {
        arg.params().all(|i| self.known[i]).then(|| self.scope.eval(arg))
    }

    fn offer(&mut self, arg: &Arg, start: Expr<'g>) {
        if self.given(arg).is_none() && !start.varies() {
            self.outputs.push((arg.as_param(), start));
        }
    }

    fn part(&mut self, part: &Part, shares: &[usize]) {
        match part {
            Part::Leaf(leaf) => self.leaf(leaf, shares),
            Part::Gaussian(gaussian) => self.gaussian(gaussian, shares),
            Part::Joint(parts) => parts.iter().for_each(|part| self.part(part, shares)),
            Part::Mixture(mixture) => {
                let (first, column) = (self.next_share, part.columns()[0]);
                self.next_share += mixture.parts.len();
                let size = |shares: &[usize]| self.scope.number(1.0).sum(0, self.weights(column, shares).1);
                let paths: Vec<Vec<usize>> =
                    (first..self.next_share).map(|own| [shares, &[own]].concat()).collect();
                let amounts: Vec<Expr> = paths
                    .iter()
                    .map(|path| if mixture.extended { size(path) } else { size(path) / size(shares) })
                    .collect();
                for ((part, weight), (path, amount)) in
                    mixture.parts.iter().zip(&mixture.weights).zip(paths.iter().zip(amounts))
                {
                    match weight {
                        Weight::Given(arg) => self.offer(arg, amount),
                        Weight::Share(i) if !self.known[*i] => self.outputs.push((Some(*i), amount)),
                        _ => {}
                    }
                    self.part(part, path);
                }
            }
        }
    }

    fn leaf(&mut self, leaf: &Leaf, shares: &[usize]) {
        let given: Vec<_> = leaf.args.iter().map(|arg| self.given(arg)).collect();
        if given.iter().all(Option::is_some) {
            return;
        }
        let (mut x, (columns, mut weights)) =
            (self.scope.columns[leaf.column], self.weights(leaf.column, shares));
        if weights.is_some() && leaf.family.irregularity().is_none() {
            // A censoring limit, or a row that belongs to another component, may lie outside the support.
            let (inside, harmless) = self.scope.interior(leaf);
            (x, weights) = (harmless, weights.map(|weights| weights * inside));
        }
        let sample = Sample::new(x, 0, weights);
        let starts = leaf.family.start(&sample, &given);
        leaf.args.iter().zip(&starts).for_each(|(arg, &start)| self.offer(arg, start));
        if let Some(density) = leaf.family.density() {
            let own =
                density.units().into_iter().filter_map(|(k, unit)| Some((leaf.args[k].as_param()?, unit)));
            self.shapes.push((leaf.column, columns, own.collect()));
        } else if sample.needs_quartiles() {
            self.quartiles.push((leaf.column, columns));
        }
        if starts.is_empty()
            || leaf.args.iter().any(|arg| arg.as_param().is_none() && self.given(arg).is_none())
        {
            self.outputs.extend([(None, sample.mean(x)), (None, sample.variance(x).sqrt())]);
        }
    }

    fn gaussian(&mut self, gaussian: &Gaussian, shares: &[usize]) {
        let sample = Sample::new(
            self.scope.columns[gaussian.columns[0]],
            0,
            self.weights(gaussian.columns[0], shares).1,
        );
        let mut residuals = Vec::new();
        for (i, &column) in gaussian.columns.iter().enumerate() {
            let x = self.scope.columns[column];
            let residual = x - self.given(&gaussian.mu[i]).unwrap_or(sample.mean(x));
            let sigma = sample.mean(residual.square()).sqrt();
            self.offer(&gaussian.mu[i], sample.mean(x));
            self.offer(&gaussian.sigma[i], sigma);
            residuals.push((residual, sigma));
        }
        for ((i, j), corr) in gaussian.pairs().zip(&gaussian.corr) {
            self.offer(
                corr,
                sample.mean(residuals[i].0 * residuals[j].0) / residuals[i].1 / residuals[j].1 * (1.0 - 1e-7),
            );
        }
    }
}

impl Starter {
    /// `is_weighted` is as for [`representative`].
    pub fn new(model: &Model, known: &[bool], is_weighted: bool) -> Arc<Self> {
        compiled(&[model], ("start", known, is_weighted), || {
            let graph = Graph::default();
            let constants = graph.inputs(Tier::Constant, model.constants.len());
            let mut scope = Scope::with(&graph, model, constants, graph.inputs(Tier::Data, known.len()));
            scope.differentiable = true;
            let width = model.columns.len();
            let mut builder = Builder {
                scope,
                known,
                width,
                is_weighted,
                next_share: 2 * width + 2,
                outputs: vec![],
                quartiles: vec![],
                shapes: vec![],
            };
            builder.part(&model.root, &[]);
            // Where the rows suggest nothing, an outside measurement does.
            for constraint in &model.constraints {
                for (of, centre) in constraint.of.iter().zip(builder.scope.centres(constraint)) {
                    builder.offer(of, centre);
                }
            }
            let (outputs, expressions): (Vec<_>, Vec<_>) = builder.outputs.into_iter().unzip();
            let loose = (0..known.len()).filter(|&i| !known[i] && !outputs.contains(&Some(i))).collect();
            Self {
                tape: Arc::new(Tape::new(&graph, &expressions, &[])),
                outputs,
                quartiles: builder.quartiles,
                loose,
                shapes: builder.shapes,
            }
        })
    }

    /// Whether its inputs depend on the table.
    pub fn needs_quartiles(&self) -> bool {
        !self.quartiles.is_empty()
    }

    /// Calls `set` with each of the data tier's inputs for one table.
    pub fn inputs<C: AsRef<[f64]>>(&self, values: &[f64], columns: &[C], mut set: impl FnMut(usize, f64)) {
        values.iter().enumerate().for_each(|(i, &value)| set(i, value));
        for (k, (column, weights)) in self.quartiles.iter().enumerate() {
            for (j, value) in weighted_quartiles(columns, *column, weights).into_iter().enumerate() {
                set(values.len() + 3 * k + j, value);
            }
        }
    }

    /// Sets the unknown parameters from one lane of a machine that has run. One whose start is at a
    /// limit of its range, or NaN, is left so unless another column offers a better.
    #[inline]
    pub fn read(&self, model: &Model, machine: &Machine, lane: usize, values: &mut [f64]) {
        for &i in self.outputs.iter().flatten() {
            values[i] = f64::NAN;
        }
        for (k, &i) in self.outputs.iter().enumerate().filter_map(|(k, i)| Some((k, i.as_ref()?))) {
            let (parameter, start) = (&model.parameters[i], machine.output(k)[lane]);
            if !parameter.transform.can_start(values[i]) && !start.is_nan() {
                values[i] = start.clamp(parameter.lower, parameter.upper);
            }
        }
    }

    /// Where each loose parameter is likely to be.
    fn hunches(&self, rows: &Rows) -> Vec<Hunch> {
        let mut hunches: Vec<_> =
            self.loose.iter().map(|&parameter| Hunch { parameter, shape: None }).collect();
        for (column, weights, units) in self.shapes.iter().rev() {
            let [low, high] = extremes(rows.columns()[*column]);
            let [first, median, third] = weighted_quartiles(rows.columns(), *column, weights);
            for &(i, unit) in units {
                if let Ok(k) = self.loose.binary_search(&i) {
                    hunches[k].shape = Some((unit, [low, first, median, third, high]));
                }
            }
        }
        hunches
    }

    fn run(
        &self,
        model: &Model,
        machine: &mut Machine,
        rows: &Rows,
        values: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        self.inputs(values, rows.columns(), |i, value| machine.set(Tier::Data, i, &[value]));
        machine.run(Tier::Data, std::slice::from_ref(rows), control)?;
        self.read(model, machine, 0, values);
        Ok(())
    }
}

/// Those of a column, under the product of some others.
fn weighted_quartiles<C: AsRef<[f64]>>(columns: &[C], column: usize, weights: &[usize]) -> [f64; 3] {
    let weight = |row: usize| weights.iter().map(|&c| columns[c].as_ref()[row]).product();
    quartiles(columns[column].as_ref(), (!weights.is_empty()).then_some(&weight))
}

/// Rough quartiles, from evenly spaced rows.
fn quartiles(x: &[f64], weight: Option<&dyn Fn(usize) -> f64>) -> [f64; 3] {
    let Some(weight) = weight else {
        let mut kept: smallvec::SmallVec<[f64; 64]> =
            x.iter().step_by(x.len().div_ceil(31 + x.len().min(16_000) / 16)).copied().collect();
        let (n, middle) = (kept.len(), kept.len() / 2);
        let (below, &mut median, above) = kept.select_nth_unstable_by(middle, f64::total_cmp);
        let pick = |side: &mut [f64]| {
            if n < 3 {
                side.first().copied().unwrap_or(median)
            } else {
                *side.select_nth_unstable_by(side.len() / 2, f64::total_cmp).1
            }
        };
        return [pick(below), median, pick(above)];
    };
    let present: Vec<usize> = (0..x.len()).filter(|&row| weight(row) > 0.0).collect();
    let mut kept: Vec<_> = present
        .iter()
        .step_by(present.len().div_ceil(2000).max(1))
        .map(|&row| (x[row], weight(row)))
        .collect();
    kept.sort_by(|a, b| a.0.total_cmp(&b.0));
    let total = kept.iter_mut().fold(0.0, |below, (_, weight)| {
        *weight += below;
        *weight
    });
    [0.25, 0.5, 0.75]
        .map(|level| kept.iter().find(|(_, below)| *below >= level * total).map_or(f64::NAN, |(x, _)| *x))
}

impl Problem<'_> {
    /// Sets the parameters that are not `known`, from a representative table and its rows' `shares`. With
    /// `penalty`, those inside expressions set out from a random choice of likely values.
    pub(super) fn start(
        &self,
        table: &Table,
        shares: &Shares,
        known: &[bool],
        penalty: Option<&mut Stream>,
        values: &mut [f64],
    ) -> Result<()> {
        let (model, is_weighted) = (self.model, !self.data.layout.is_plain());
        let (rows, starter) = (&with_shares(model, table, shares), Starter::new(model, known, is_weighted));
        let mut machine = Machine::new(&starter.tape, &model.constants);
        starter.run(model, &mut machine, rows, values, self.control)?;
        if starter.loose.is_empty() {
            return Ok(());
        }
        // What an expression should come to is a good guess at the size of what is in it.
        let mut candidates = vec![1.0, 0.0];
        for target in machine
            .outputs()
            .zip(&starter.outputs)
            .filter(|(_, i)| i.is_none())
            .map(|(target, _)| target)
            .take(8)
        {
            candidates.extend(
                [target, 1.0 / target, pxfm::f_log(target), -1.0 / target]
                    .into_iter()
                    .filter(|x| x.is_finite()),
            );
        }
        candidates.extend([0.5, -1.0, 2.0, 0.1]);
        // A parameter beside a covariate is often a place on that column, a width, or a rate.
        for c in (model.modelled..model.columns.len()).take(3) {
            let ([low, high], few) = (extremes(rows.columns()[c]), quartiles(rows.columns()[c], None));
            let width = (high - low) / 8.0;
            let likely = few.into_iter().chain([width, 1.0 / width, -1.0 / width, 0.2 / width]);
            // A capacity, as in `x * log(k / x)`, lies beyond all the rows.
            let beyond = model.is_nonlinear().then_some(high + (high - low));
            candidates.extend(likely.chain(beyond).filter(|x| x.is_finite()));
        }
        let is_kept = |i: usize| known[i] || model.parameters[i].transform != Transform::Share;
        let weights = Coordinates::new(model, &Vec::from_iter((0..known.len()).map(is_kept)));
        let (mut ratios, mut bounds) = (vec![0.0; weights.len()], vec![Bounds::NONE; weights.len()]);
        let known: Vec<bool> = (0..values.len()).map(|i| known[i] || starter.loose.contains(&i)).collect();
        let rest = Starter::new(model, &known, is_weighted);
        let mut machine = Machine::new(&rest.tape, &model.constants);
        let thinned = self.thinned(self.searched_rows());
        let (data, setting) =
            thinned.as_ref().map_or((self.data, &self.setting), |(data, setting)| (data, setting));
        let plan = self.plan(&vec![true; values.len()]).careful();
        let mut objective = Likelihood::new(model, plan, data, setting, self.control);
        let thin = |column: &&[f64]| column.iter().step_by(rows.len().div_ceil(2000)).copied().collect();
        let few = Table::of(rows.columns().iter().map(thin).collect());
        let hunches = starter.hunches(rows);
        let is_shaped = hunches.iter().any(|hunch| hunch.shape.is_some());
        // The other parameters' starts follow the loose ones, unless those are all in shapes.
        let follows = hunches.iter().any(|hunch| hunch.shape.is_none());
        let mut judge = |trial: &mut [f64]| {
            if follows {
                rest.run(model, &mut machine, &few.rows(), trial, self.control)?;
            }
            // A mixture has no value until its weights add up.
            weights.begin(trial, &mut ratios, &mut bounds);
            weights.advance(trial, &ratios);
            // A perfect fit leaves a scale of 0, and no better start exists.
            let is_perfect = (0..trial.len())
                .any(|i| !known[i] && model.parameters[i].transform == Transform::Log && trial[i] == 0.0);
            if is_perfect { Ok(f64::MAX) } else { objective.at(trial) }
        };
        match is_shaped {
            true => density::search(model, (&hunches, &candidates), penalty, &mut judge, values)?,
            false => search_loose(model, (&starter.loose, &candidates), penalty, &mut judge, values)?,
        }
        rest.run(model, &mut machine, rows, values, self.control)
    }
}

/// Tries each candidate for all the loose parameters at once, unless `penalty` draws values for them,
/// and then for each in turn.
fn search_loose(
    model: &Model,
    (loose, candidates): (&[usize], &[f64]),
    penalty: Option<&mut Stream>,
    judge: Judge,
    values: &mut [f64],
) -> Result<()> {
    let mut picks = vec![0.0; if penalty.is_some() { 2 * loose.len() } else { 0 }];
    penalty.into_iter().for_each(|stream| stream.uniforms(&mut picks));
    for (&i, u) in loose.iter().zip(picks.chunks(2)) {
        let candidate = candidates[(u[0] * candidates.len() as f64) as usize];
        values[i] = match model.parameters[i].upper - model.parameters[i].lower {
            f64::INFINITY => within(model, i, candidate * if u[1] < 0.5 { 1.0 } else { 2.0 * u[1] - 0.5 }),
            span => model.parameters[i].lower + span * u[0],
        };
    }
    let mut best = f64::INFINITY;
    let mut attempt = |which: &[usize], candidate: f64| -> Result<()> {
        let mut trial = values.to_vec();
        which.iter().for_each(|&i| trial[i] = within(model, i, candidate));
        let value = judge(&mut trial)?;
        if value < best - 1e-3
            || best == f64::INFINITY && (which.len() == loose.len() && candidate == 1.0 || which.is_empty())
        {
            best = value.min(f64::INFINITY);
            values.copy_from_slice(&trial);
        }
        Ok(())
    };
    match picks.is_empty() {
        true => candidates.iter().try_for_each(|&candidate| attempt(loose, candidate))?,
        false => attempt(&[], 0.0)?,
    }
    // A drawn start is only nudged, or all would end alike.
    let turns = if picks.is_empty() { 2 * loose.len() } else { loose.len() / 2 };
    for i in loose.iter().cycle().take(if loose.len() > 1 { turns.min(200) } else { 0 }) {
        candidates.iter().try_for_each(|&candidate| attempt(&[*i], candidate))?;
    }
    Ok(())
}

/// `candidate` if the parameter's bounds allow it, and else a point near them and inside.
pub(super) fn within(model: &Model, i: usize, candidate: f64) -> f64 {
    let (lower, upper) = (model.parameters[i].lower, model.parameters[i].upper);
    match (upper - lower).is_finite() {
        _ if lower < candidate && candidate < upper => candidate,
        true => {
            lower
                + (upper - lower)
                    * if candidate == 1.0 {
                        0.5
                    } else if candidate <= lower {
                        0.1
                    } else {
                        0.9
                    }
        }
        false if candidate <= lower => lower + 0.1 * lower.abs().max(1.0),
        false => upper - 0.1 * upper.abs().max(1.0),
    }
}
