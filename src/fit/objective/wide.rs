//! The objective of a model with many coefficients: tapes give each row's derivatives in the predictors, and the
//! design's kernels sum them.

use std::ops::Range;
use std::sync::Arc;

use super::designs::{Designed, design_of, has_poles};
use super::row_tapes::{Expansion, RowTapes};
use crate::data::Dataset;
use crate::design::panel::Strip;
use crate::design::predictors::{Predicted, RowTerm, Totals};
use crate::error::Result;
use crate::expr::{Machine, Rows, Tier};
use crate::fit::Coordinates;
use crate::math::linalg::packed;
use crate::model::Model;
use crate::optimize::Quadratic;
use crate::parallel::Control;
use crate::vectorized;

struct TapeTerm<'a, 'r> {
    machine: Machine,
    rows: &'a Rows<'r>,
    /// The model's number for each predictor.
    predictors: &'a [usize],
}

impl RowTerm for TapeTerm<'_, '_> {
    fn block(&mut self, rows: Range<usize>, predictors: &[Strip], out: &mut [Strip]) {
        self.predictors
            .iter()
            .zip(predictors)
            .for_each(|(&k, eta)| self.machine.supply(k, &eta[..rows.len()]));
        let block = self.machine.block(self.rows, rows.start);
        vectorized!(_ => for (k, strip) in out.iter_mut().enumerate() {
            strip.read(Some(block.values(k)), 0.0, 0.0, rows.len());
        })
    }
}

/// A column of a design, as a function of the coordinate that moves it.
struct Link {
    coordinate: Option<usize>,
    slope: f64,
    curvature: f64,
}

/// One table, with its design.
struct Bound<'a> {
    rows: Rows<'a>,
    designed: Designed<'a>,
    machine: Machine,
}

pub struct Wide<'a> {
    model: &'a Model,
    coordinates: Coordinates<'a>,
    tapes: Arc<RowTapes>,
    tables: Vec<Bound<'a>>,
    rest: Machine,
    /// The parameters at the point last set.
    values: Vec<f64>,
}

impl<'a> Wide<'a> {
    pub fn new(
        (model, held): (&'a Model, &[bool]),
        tapes: Arc<RowTapes>,
        (data, setting): (&'a Dataset, &[f64]),
        control: &Control,
    ) -> Result<Self> {
        let machine = |expansion: &Expansion, tables: &[Rows]| {
            let mut machine = Machine::new(&expansion.tape, &model.constants);
            machine.set(Tier::Data, 0, setting);
            machine.run(Tier::Data, tables, control).map(|()| machine)
        };
        let mut tables = Vec::new();
        for (table, expansion) in data.groups.iter().zip(&tapes.tables) {
            let (chosen, rows) = ((&expansion.predictors[..], expansion.coordinates.len()), table.rows());
            let designed = design_of((model, &tapes.predictors), chosen, |_| true, table, control)?;
            tables.push(Bound { designed, machine: machine(expansion, std::slice::from_ref(&rows))?, rows });
        }
        let rest = machine(&tapes.rest, &data.tables())?;
        Ok(Self {
            model,
            coordinates: Coordinates::new(model, held),
            tapes,
            tables,
            rest,
            values: Vec::new(),
        })
    }

    /// Whether a covariate is infinite in some row. Only a plain tape can take the limit there.
    pub fn has_poles(&self) -> bool {
        self.tables.iter().any(|table| has_poles(&table.designed.design))
    }

    /// Moves to the point `x` from `origin`.
    pub fn set(&mut self, [origin, x, smoothing]: [&[f64]; 3], control: &Control) -> Result<()> {
        origin.clone_into(&mut self.values);
        for (&i, &x) in self.coordinates.free.iter().zip(x) {
            self.values[i] = self.model.parameters[i].transform.value(origin[i], x);
        }
        let inputs = [origin, x, smoothing].concat();
        for machine in self.tables.iter_mut().map(|table| &mut table.machine).chain([&mut self.rest]) {
            machine.set(Tier::Step, 0, &inputs);
            machine.run(Tier::Step, &[], control)?;
        }
        Ok(())
    }

    fn links(&self, table: usize) -> Vec<Link> {
        let coefficient = |&(i, sign): &(usize, f64)| {
            let (transform, value) = (self.model.parameters[i].transform, self.values[i]);
            let coordinate = self.coordinates.free.binary_search(&i).ok();
            Link {
                coordinate,
                slope: sign * transform.slope(value),
                curvature: sign * transform.curvature(value),
            }
        };
        let scalar = |&k: &usize| Link { coordinate: Some(k), slope: 1.0, curvature: 0.0 };
        let scalars = self.tapes.tables[table].coordinates.iter().map(scalar);
        self.tables[table].designed.coefficients.iter().map(coefficient).chain(scalars).collect()
    }

    fn totals(&self, table: usize, directions: &[Vec<f64>], control: &Control) -> Result<Totals> {
        let Bound { rows, designed: Designed { design, blocks, coefficients }, machine } =
            &self.tables[table];
        let (Expansion { predictors, coordinates, pairs, .. }, copy) =
            (&self.tapes.tables[table], machine.copier());
        let coefficients: Vec<f64> = coefficients.iter().map(|&(i, sign)| sign * self.values[i]).collect();
        let term = || TapeTerm { machine: copy(), rows, predictors };
        Predicted { design, blocks, scalars: coordinates.len(), pairs }.totals(
            &coefficients,
            directions,
            term,
            control,
        )
    }

    /// The second derivatives of the terms that belong to no row, with their coordinates.
    fn other_curvatures(&self) -> impl Iterator<Item = ([usize; 2], f64)> {
        let Expansion { coordinates, pairs, .. } = &self.tapes.rest;
        let entries = self.rest.outputs().skip(1 + coordinates.len());
        pairs.iter().map(|pair| pair.map(|k| coordinates[k])).zip(entries)
    }

    /// The value and the derivatives by the coordinates, at the point last set.
    pub fn evaluate(&self, out: &mut Quadratic, control: &Control) -> Result<()> {
        out.all.fill(0.0);
        let (first, hessian) = out.all.split_at_mut(1 + self.coordinates.len());
        let (value, gradient) = first.split_at_mut(1);
        for table in 0..self.tables.len() {
            let (totals, links) = (self.totals(table, &[], control)?, self.links(table));
            value[0] += totals.value();
            for (link, &slope) in links.iter().zip(totals.gradient()) {
                if let Some(k) = link.coordinate {
                    gradient[k] += slope * link.slope;
                    hessian[packed(k, k)] += slope * link.curvature;
                }
            }
            totals.for_each_curvature(|i, j, part| {
                if let (Some(a), Some(b)) = (links[i].coordinate, links[j].coordinate) {
                    // Two columns of one coordinate meet on both sides of the diagonal.
                    let times = if a == b && i != j { 2.0 } else { 1.0 };
                    hessian[packed(a, b)] += times * part * links[i].slope * links[j].slope;
                }
            });
        }
        value[0] += self.rest.output(0)[0];
        self.tapes
            .rest
            .coordinates
            .iter()
            .zip(self.rest.outputs().skip(1))
            .for_each(|(&k, slope)| gradient[k] += slope);
        self.other_curvatures().for_each(|([a, b], entry)| hessian[packed(a, b)] += entry);
        Ok(())
    }

    /// The Hessian there times each of `directions`, with all its digits even where a direction's columns cancel.
    pub fn along(&self, directions: &[&[f64]], control: &Control) -> Result<Vec<Vec<f64>>> {
        let mut products = vec![vec![0.0; self.coordinates.len()]; directions.len()];
        for table in 0..self.tables.len() {
            let links = self.links(table);
            let in_columns = |direction: &&[f64]| {
                links.iter().map(|link| link.coordinate.map_or(0.0, |k| direction[k] * link.slope)).collect()
            };
            let totals =
                self.totals(table, &directions.iter().map(in_columns).collect::<Vec<_>>(), control)?;
            for (d, (product, direction)) in products.iter_mut().zip(directions).enumerate() {
                for (j, link) in links.iter().enumerate() {
                    if let Some(k) = link.coordinate {
                        product[k] += totals.along(d)[j] * link.slope
                            + totals.gradient()[j] * link.curvature * direction[k];
                    }
                }
            }
        }
        for (product, direction) in products.iter_mut().zip(directions) {
            for ([a, b], entry) in self.other_curvatures() {
                product[a] += entry * direction[b];
                product[b] += if a == b { 0.0 } else { entry * direction[a] };
            }
        }
        Ok(products)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Column, Observations};
    use crate::fit::{Goal, Likelihood, Output, Plan};
    use crate::math::linalg::Matrix;
    use crate::model::{Component, Formula, ModelSpec, Param, Purpose};

    const ROWS: usize = 301;
    const COVARIATES: usize = 12;

    fn call<const N: usize>(function: &str, operands: [Formula; N]) -> Formula {
        Formula::apply(function, operands).unwrap()
    }

    fn param(name: &str) -> Formula {
        Formula::param(Param::named(name.into())).unwrap()
    }

    /// A sum with a difference, a transformed column, an offset, and a coefficient that stands in it twice.
    fn sum(prefix: &str) -> Formula {
        let column = |j: usize| Formula::column(format!("x{j}"));
        let term = |j: usize, covariate| call("multiply", [param(&format!("{prefix}{j}")), covariate]);
        let plain = (0..COVARIATES)
            .fold(param(prefix), |sum, j| call(["add", "subtract"][j % 2], [sum, term(j, column(j))]));
        let more = call("add", [term(1, call("square", [column(2)])), column(3)]);
        call("add", [plain, call("divide", [more, Formula::number(4.0)])])
    }

    fn family(name: &str, args: [Option<Formula>; 2]) -> ModelSpec {
        ModelSpec::Family { name: name.into(), args: args.into() }
    }

    fn models() -> Vec<Model> {
        let exp = |x| Some(call("exp", [x]));
        let component = |name: &str, spec| Component { name: name.into(), spec, weight: None };
        let curve = call("add", [sum("a"), call("sin", [call("multiply", [param("a0"), param("s")])])]);
        let specs = [
            family("Weibull", [None, exp(sum("a"))]),
            family("Gamma", [exp(sum("a")), exp(call("add", [sum("b"), param("a1")]))]),
            family("Normal", [Some(curve), Some(param("a2"))])
                .truncate(Some(Formula::number(0.0)), None)
                .unwrap(),
            ModelSpec::Mixture {
                components: vec![
                    component("u", family("Normal", [Some(sum("a")), None])),
                    component("v", family("Logistic", [Some(sum("b")), None])),
                ],
                extended: false,
            },
        ];
        specs.map(|spec| Model::new(ModelSpec::Joint(vec![(vec!["y".into()], spec)])).unwrap()).into()
    }

    /// A number between -1 and 1 that follows no pattern.
    fn scatter(row: usize, k: usize) -> f64 {
        ((row * 31 + k * 1009) as f64 * 12.9898).sin()
    }

    #[test]
    fn predictors_give_what_plain_nodes_do() {
        let column =
            |k: usize, centre: f64| (0..ROWS).map(|row| centre + scatter(row, k)).collect::<Vec<_>>();
        let (covariates, low, weights) =
            (Vec::from_iter((0..COVARIATES).map(|k| column(k, 0.0))), column(20, 1.5), column(21, 2.0));
        let high: Vec<f64> =
            (0..ROWS).map(|row| low[row] + [0.0, 0.0, 0.5, f64::INFINITY][row % 4]).collect();
        let mut given = Observations::plain(covariates.iter().map(Vec::as_slice));
        given.columns.insert(0, Column::Censored { low: &low, high: &high });
        given.weights = Some(&weights);
        let control = Control::serial();
        for model in models() {
            let (data, count) = (Dataset::new(&model, &given).unwrap(), model.parameters.len());
            let held: Vec<bool> = (0..count).map(|i| model.parameters[i].name == "a5").collect();
            let origin: Vec<f64> = (0..count).map(|i| 0.3 + 0.1 * scatter(i, 30)).collect();
            let x: Vec<f64> = (1..count).map(|i| 0.2 + 0.1 * scatter(i, 31)).collect();
            let basis = Matrix::from_fn(x.len(), |i, j| scatter(i, 40 + j));
            let outputs = [Output::Derivatives, Output::Scores, Output::Derivatives];
            for (output, purpose) in
                outputs.into_iter().zip([Purpose::Repeated, Purpose::Repeated, Purpose::Careful])
            {
                let plan = Plan { output, purpose, ..Plan::new(&data.layout, &held, Goal::Likelihood) };
                let mut plain = Machine::new(&plan.tape(&model), &model.constants);
                plain.set(Tier::Step, 0, &[&origin[..], &x].concat());
                [Tier::Data, Tier::Step]
                    .into_iter()
                    .for_each(|tier| plain.run(tier, &data.tables(), &control).unwrap());
                let plain: Vec<f64> = plain.outputs().collect();
                let size = plain.iter().fold(0.0, |largest, entry| entry.abs().max(largest));
                let is_close =
                    |a: &[f64], b: &[f64]| a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-11 * size);

                let tapes = plan.compile_rows(&model, model.predictors()).unwrap();
                let mut wide = Wide::new((&model, &held), Arc::new(tapes), (&data, &[]), &control).unwrap();
                let mut found = Quadratic::new(x.len());
                wide.set([&origin, &x, &[0.0; 2]], &control).unwrap();
                wide.evaluate(&mut found, &control).unwrap();
                assert!(is_close(&found.all, &plain), "{}", model.definition.spec);
                let hessian = Matrix::from_packed(x.len(), found.hessian());
                assert!(is_close(&wide.along(&[&x], &control).unwrap()[0], &hessian.apply(&x)));

                let mut likelihood = Likelihood::new(&model, plan, &data, &[], &control);
                likelihood.origin.clone_from(&origin);
                likelihood.expand(&x, Some(&basis), &mut found).unwrap();
                let rebased = Matrix::from_packed(x.len(), found.hessian());
                assert!(is_close(&rebased.values, &basis.transposed().around(&hessian).values));
            }
        }
    }
}
