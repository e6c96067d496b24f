//! Negative yields. A component with one is a dip, which may be as deep as the others are high.

use std::sync::Arc;

use crate::error::Result;
use crate::expr::{Call, Derivatives, Expr, Graph, Machine, Primitive, Rows, Tape, Tier};
use crate::math::simd::LANES;
use crate::model::{Mixture, Part, Scope, Source};
use crate::parallel::Control;
use crate::random::Seed;

/// A dip is followed this many sigmas into its tails, which leaves out 3e-7 of it on each side.
const REACH: f64 = 5.0;
/// The points of one scan, and the scans that close in on the lowest of them.
const POINTS: usize = 63;
const ZOOMS: usize = 4;
/// The turns that each variable takes, where there are several.
const SWEEPS: usize = 4;
/// The sigmas to either side of the lowest point at which its curvature is taken.
const STEP: f64 = 0.004;

/// Finds a column's value where a dip comes nearest to making the density negative, and a short step from there.
///
/// Its operands are whether that is wanted or any value will do, and then the constants, the parameters and the covariates.
struct Lowest {
    /// From the standard normals that draw a row of the dip: the headroom there, and the column's value.
    tape: Arc<Tape>,
    normals: usize,
}

/// How far the vertex of a parabola lies below the middle of three values around a lowest point; 0 if that is at
/// an end or a kink. The point moves with the parameters, and this adds that to the second derivatives.
pub(crate) fn fall_to_vertex<'g>([before, lowest, after]: [Expr<'g>; 3]) -> Expr<'g> {
    let (slope, bend) = (after - before, after + before - lowest * 2.0);
    let is_smooth = slope.abs().lt(bend * 0.2).frozen();
    is_smooth.select(slope, 0.0).square() / is_smooth.select(bend * 8.0, 1.0)
}

impl<'g> Scope<'g> {
    /// The rate of rows at the scope's own row, over the density of component `k`.
    fn headroom_here(&self, mixture: &Mixture, k: usize) -> Expr<'g> {
        let own = self.log_probability(&mixture.parts[k]);
        let each = mixture.parts.iter().zip(self.amounts(mixture)).enumerate();
        each.fold(self.number(0.0), |sum, (j, (part, amount))| match j == k {
            true => sum + amount,
            false => sum + amount * (self.log_probability(part) - own).min(200.0).exp(),
        })
    }

    /// How far the yield of component `k` can fall before the density is negative somewhere.
    pub(crate) fn headroom(&self, mixture: &Mixture, k: usize) -> Expr<'g> {
        let (there, steps) = self.at_lowest(self.number(1.0), mixture, k);
        let lowest = there.headroom_here(mixture, k);
        steps.into_iter().fold(lowest, |headroom, (column, step)| {
            let [before, after] = [-step, step].map(|step| {
                let mut beside = there.clone();
                beside.columns[column] = there.columns[column] + step;
                beside.headroom_here(mixture, k)
            });
            headroom - fall_to_vertex([before, lowest, after])
        })
    }

    /// The same where that yield is negative, and elsewhere the yield itself, which takes no search.
    pub(crate) fn headroom_of_dip(&self, mixture: &Mixture, k: usize) -> Expr<'g> {
        let amount = self.amounts(mixture)[k];
        let (there, _) = self.at_lowest(amount.lt(0.0), mixture, k);
        amount.lt(0.0).select(there.headroom_here(mixture, k), amount)
    }

    /// The scope at the row of least headroom, and a short step for each of its continuous columns.
    fn at_lowest(&self, is_wanted: Expr<'g>, mixture: &Mixture, k: usize) -> (Self, Vec<(usize, Expr<'g>)>) {
        let columns = mixture.parts[k].columns();
        let args = mixture.parts.iter().flat_map(Part::args);
        let mut covariates: Vec<usize> = args.flat_map(|arg| arg.columns()).collect();
        covariates.retain(|column| !columns.contains(column));
        covariates.sort_unstable();
        covariates.dedup();
        let inputs =
            self.constants.iter().chain(&self.params).chain(covariates.iter().map(|&c| &self.columns[c]));
        let operands: Vec<Expr> = [is_wanted].iter().chain(inputs).map(|operand| operand.frozen()).collect();
        let mut there = Self { trusting: false, smoothing: None, ..self.clone() };
        let (mut steps, leaves) = (Vec::new(), mixture.parts[k].leaves());
        for &column in &columns {
            let lowest = Lowest::new(self, mixture, k, column, &covariates);
            there.columns[column] = self.graph.call_shared(Arc::new(lowest), &operands);
            there.kinds[column] = crate::data::Censoring::Exact;
            if !leaves.iter().any(|leaf| leaf.column == column && leaf.family.is_discrete()) {
                steps.push((column, there.columns[column].output(1)));
            }
        }
        (there, steps)
    }
}

impl Lowest {
    fn new(outer: &Scope, mixture: &Mixture, k: usize, column: usize, covariates: &[usize]) -> Self {
        let graph = Graph::default();
        let (mut scope, mut source) = (outer.inner(&graph, Tier::Data), Source::Normals(0));
        for (&covariate, input) in covariates.iter().zip(graph.inputs(Tier::Data, covariates.len())) {
            scope.columns[covariate] = input;
        }
        scope.draw(&mixture.parts[k], &mut source);
        let Source::Normals(normals) = source else { unreachable!("a source keeps its kind") };
        let outputs = [scope.headroom_here(mixture, k), scope.columns[column]];
        Self { tape: Arc::new(Tape::new(&graph, &[], &outputs)), normals }
    }

    /// Scans along each normal in turn.
    fn find(&self, machine: &mut Machine, operands: &[f64]) -> Result<[f64; 2]> {
        let control = Control::serial();
        machine.set(Tier::Data, 0, &operands[1..]);
        machine.run(Tier::Data, &[], &control)?;
        let mut normals = vec![[0.0; POINTS]; self.normals];
        let (mut headroom, mut values, mut lowest) = ([0.0; POINTS], [0.0; POINTS], POINTS / 2);
        let (sweeps, zooms) = match (operands[0] != 0.0, self.normals) {
            (false, _) => (1, 1),
            (true, 1) => (1, ZOOMS),
            (true, _) => (SWEEPS, ZOOMS),
        };
        for along in (0..self.normals).cycle().take(sweeps * self.normals) {
            let (mut low, mut high) = (-REACH, REACH);
            for _ in 0..zooms {
                let step = (high - low) / (POINTS - 1) as f64;
                normals[along] = std::array::from_fn(|i| low + step * i as f64);
                let rows = Rows::new(normals.iter().map(|own| &own[..]), POINTS);
                machine.fill(&rows, Seed(0), &mut [&mut headroom, &mut values], &control)?;
                let is_lower = |best: usize, i: usize| headroom[i] < headroom[best];
                lowest = (0..POINTS).fold(POINTS / 2, |best, i| if is_lower(best, i) { i } else { best });
                let at = normals[along][lowest];
                (low, high) = ((at - step).max(-REACH), (at + step).min(REACH));
            }
            normals[along] = [normals[along][lowest]; POINTS];
        }
        let place = values[lowest];
        if operands[0] == 0.0 || normals.iter().any(|own| own[0].abs() > REACH - STEP) {
            return Ok([place, 0.0]);
        }
        let beside: Vec<[f64; 1]> = normals.iter().map(|own| [own[0] + STEP]).collect();
        let rows = Rows::new(beside.iter().map(|own| &own[..]), 1);
        machine.fill(&rows, Seed(0), &mut [&mut headroom[..1], &mut values[..1]], &control)?;
        Ok([place, values[0] - place])
    }
}

impl Primitive for Lowest {
    fn run(&self, call: &mut Call) {
        call.with_state(
            || Machine::new(&self.tape, &[]),
            |call, machine| {
                // In a single fit, every lane asks the same.
                let (mut asked, mut answer) = (Vec::new(), [f64::NAN; 2]);
                for (i, lane) in (0..call.vectors()).flat_map(|i| (0..LANES).map(move |lane| (i, lane))) {
                    let operands: Vec<f64> = (0..call.arity()).map(|k| call.read(k, i)[lane]).collect();
                    if operands != asked {
                        (answer, asked) = (self.find(machine, &operands).unwrap_or([f64::NAN; 2]), operands);
                    }
                    (0..2).for_each(|k| call.result(k)[i][lane] = answer[k]);
                }
            },
        );
    }

    fn derivatives<'g>(&self, _: &[Expr<'g>], _: Expr<'g>) -> Derivatives<'g> {
        Derivatives::default()
    }

    fn outputs(&self) -> usize {
        2
    }

    fn nanos(&self) -> f64 {
        5000.0
    }
}
