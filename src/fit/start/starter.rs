//! Each family's own start values, compiled for a whole model.

use std::sync::Arc;

use super::density::Hunch;
use super::quartiles::weighted_quartiles;
use crate::error::Result;
use crate::expr::{Expr, Graph, Machine, Rows, Tape, Tier};
use crate::family::{End, Sample};
use crate::math::moments::extremes;
use crate::model::{Arg, Gaussian, Leaf, Model, Part, Scope, Unit, Weight, compiled};
use crate::parallel::Control;

/// Computes start values in its data tier, from guesses at the parameters and then quartiles.
///
/// Each component of each mixture reads its share of each row from a column after the table's own.
pub struct Starter {
    pub tape: Arc<Tape>,
    /// For each output, the parameter that it starts; `None` for an argument that is an expression.
    pub(super) outputs: Vec<Option<usize>>,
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
        if weights.is_some() && leaf.family.ends() == [End::Fixed; 2] && leaf.family.is_smooth() {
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
        for i in 0..gaussian.columns.len() {
            let x = self.scope.transformed(gaussian, i);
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
    pub(super) fn hunches(&self, rows: &Rows) -> Vec<Hunch> {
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

    pub(super) fn run(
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
