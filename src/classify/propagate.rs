//! Carries a fit's uncertainty into a rate: the truth varies while the rule stays as it is.
//!
//! The rate at nearby parameters is the rate here times the mean likelihood ratio of the misclassified
//! rows, so no new draws are needed. Only what changes the support is moved by drawing again.

use super::Rate;
use super::rate::logit;
use super::trial::{Events, Trial};
use crate::batch::refit_bias;
use crate::error::Result;
use crate::expr::Machine;
use crate::fit::Estimates;
use crate::model::{Chart, Dataset, Leaf, Model, Observations};
use crate::parallel::Control;
use crate::random::Seed;

/// The step, in errors, of the differences that give the rate's slope and curvature.
const STEP: f64 = 0.02;

/// Estimates a trial's rate less precisely, always from the same random numbers.
pub(super) type Again<'a> = &'a dyn Fn(&Trial) -> Result<f64>;

struct Reweigher<'a> {
    model: &'a Model,
    fit: &'a Estimates,
    rows: Dataset<'a>,
    /// Each row's weight and its log-probability at the fit.
    base: Vec<(f64, f64)>,
    /// The rows nearest to the cut, and the rate's relative slope in the cut.
    border: (Vec<usize>, f64),
    rate: f64,
}

impl<'a> Reweigher<'a> {
    /// `columns` are those of the events, the weights last.
    fn new(
        trial: &'a Trial,
        fit: &'a Estimates,
        columns: &'a [Vec<f64>],
        rate: f64,
        control: &Control,
    ) -> Result<Self> {
        let model = &*trial.truth.model;
        let rows = Dataset::new(
            model,
            &Observations::plain(columns[..model.modelled].iter().map(|column| &column[..])),
        )?;
        let logs = model.log_probabilities(&fit.values, &rows, 0, control)?;
        Ok(Self {
            model,
            fit,
            rows,
            base: columns[model.modelled].iter().copied().zip(logs).collect(),
            border: if trial.is_own { border(trial, columns, control)? } else { (Vec::new(), 0.0) },
            rate,
        })
    }

    fn machine(&self) -> Machine {
        self.model.logpdf_machine(&self.fit.values, &self.rows.layout.groups[0])
    }

    /// The change in the rate's logit from a move of each coordinate, NaN where that leaves the model;
    /// and how much less that change would be had the rule made the same move, to second order.
    fn change(&self, machine: &mut Machine, moves: &[f64], control: &Control) -> Result<(f64, f64)> {
        control.check()?;
        let mut gaps = vec![0.0; self.base.len()];
        machine.bind(&self.model.inputs(&moved(self.model, &self.fit.values, moves)));
        machine.fill(&self.rows.groups[0].rows(), Seed(0), &mut [&mut gaps], control)?;
        let (mut gain, mut total) = (0.0, 0.0);
        for (gap, &(weight, base)) in gaps.iter_mut().zip(&self.base) {
            let d = if base.is_finite() { *gap - base } else { 0.0 };
            // The moves are small, and the series is several times quicker than the exponential.
            gain += weight
                * if d.abs() < 0.05 {
                    d * (1.0 + d * (0.5 + d * (1.0 / 6.0 + d / 24.0)))
                } else {
                    pxfm::f_expm1(d)
                };
            (total, *gap) = (total + weight, d);
        }
        let (rows, slope) = &self.border;
        let overlap = rows.iter().map(|&row| gaps[row] * (gaps[row] - gain / total)).sum::<f64>()
            / rows.len().max(1) as f64;
        Ok((logit(self.rate * (1.0 + gain / total)) - logit(self.rate), slope * overlap / (1.0 - self.rate)))
    }
}

/// The fifth of the errors that lie nearest to the cut, and the slope that their distance implies.
fn border(trial: &Trial, columns: &[Vec<f64>], control: &Control) -> Result<(Vec<usize>, f64)> {
    let mut distances = vec![0.0; columns[0].len()];
    let rows = Observations::plain(trial.sources().into_iter().map(|c| &columns[c][..]));
    trial.rule.scores(&Observations { drop_missing: true, ..rows }, true, &mut distances, control)?;
    distances.iter_mut().for_each(|score| *score = (*score - trial.rule.cut).abs());
    let reach = *distances.clone().select_nth_unstable_by(distances.len() / 5, f64::total_cmp).1;
    let rows: Vec<usize> = (0..distances.len()).filter(|&row| distances[row] <= reach).collect();
    Ok((rows, if distances.len() < 20 { 0.0 } else { (-pxfm::f_log(0.8) / reach).min(2.0) }))
}

/// The parameters after a move of each one's coordinate, with each mixture's weights keeping their sum.
fn moved(model: &Model, values: &[f64], moves: &[f64]) -> Vec<f64> {
    let mut new: Vec<f64> = model
        .parameters
        .iter()
        .zip(values)
        .zip(moves)
        .map(|((parameter, &value), &by)| {
            let chart = parameter.chart;
            if by == 0.0 {
                value
            } else {
                parameter.at(value, parameter.bounds(value).clamp(chart.coordinate(value, value) + by))
            }
        })
        .collect();
    for mixture in model.root.mixtures() {
        let (rest, total) = (model.remainder(mixture, &new), mixture.shares().map(|i| new[i]).sum::<f64>());
        mixture.shares().for_each(|i| new[i] *= rest / total);
    }
    new
}

/// Each parameter's error in its coordinate; 0 for one on a bound or at an edge.
fn scales(model: &Model, fit: &Estimates) -> Vec<f64> {
    let edges = model.edge_params();
    let scale = |i: usize| fit.error(i) / model.parameters[i].chart.slope(fit.values[i]);
    (0..fit.values.len())
        .map(|i| Some(scale(i)).filter(|scale| scale.is_finite() && !edges.contains(&i)).unwrap_or(0.0))
        .collect()
}

/// Independent one-sigma moves of the coordinates.
fn directions(model: &Model, fit: &Estimates) -> Vec<Vec<f64>> {
    let (scales, columns) = (scales(model, fit), fit.root().transposed());
    let direction = |j: usize| {
        (0..scales.len())
            .map(|i| if scales[i] == 0.0 { 0.0 } else { columns[(j, i)] * scales[i] / fit.error(i) })
            .collect::<Vec<_>>()
    };
    (0..scales.len()).map(direction).filter(|direction| direction.iter().any(|&by| by != 0.0)).collect()
}

fn by_column(events: &Events, width: usize) -> Vec<Vec<f64>> {
    (0..=width).map(|c| events.iter().skip(c).step_by(width + 1).copied().collect()).collect()
}

/// For an estimate that the truth can lie on only one side of: its value one error to that side.
fn one_sided(model: &Model, fit: &Estimates, i: usize) -> Option<f64> {
    let (value, is_df) = (fit.values[i], |leaf: &&Leaf| {
        leaf.family.tail_argument().is_some_and(|k| leaf.args[k].as_param() == Some(i))
    });
    if !fit.at_bound[i] {
        let is_low = crate::fit::edge_law(model, i)?.0.args[0].as_param() == Some(i);
        return Some(if is_low { value - fit.error(i) } else { value + fit.error(i) });
    }
    // What was never seen in so many rows may well happen once in as many.
    match (model.parameters[i].chart, value) {
        (Chart::Log | Chart::Logit, 0.0) => Some(1.0 / (fit.size + 1.0)),
        (Chart::Logit, 1.0) => Some(fit.size / (fit.size + 1.0)),
        (Chart::Reciprocal, f64::INFINITY) if model.root.leaves().iter().any(is_df) => {
            Some(2.5 * fit.size.sqrt())
        }
        _ => None,
    }
}

/// Each such parameter, that value, and what it does to the rate.
fn edge_changes(trial: &Trial, fit: &Estimates, again: Again) -> Result<Vec<(usize, f64, f64)>> {
    let (model, mut changes, mut base) = (&trial.truth.model, Vec::new(), None);
    for i in 0..fit.values.len() {
        let Some(outward) = one_sided(model, fit, i) else { continue };
        let mut values = fit.values.clone();
        values[i] = outward;
        let base = *match &mut base {
            Some(base) => base,
            none => none.insert(again(&trial.at(fit.values.clone()))?),
        };
        changes.push((i, values[i], again(&trial.at(values))? - base));
    }
    Ok(changes)
}

pub(super) fn propagate(
    trial: &Trial,
    rate: &mut Rate,
    events: &Events,
    again: Again,
    seed: Seed,
    control: &Control,
) -> Result<()> {
    let (model, Some(fit)) = (&trial.truth.model, &trial.truth.fit) else { return Ok(()) };
    rate.training = if fit.values.is_empty() { 0.0 } else { fit.size };
    if trial.truth.is_exact {
        return Ok(());
    }
    rate.edges = edge_changes(trial, fit, again)?.into_iter().map(|(.., change)| change).collect();
    let directions = directions(model, fit);
    if events.is_empty() || rate.value >= 1.0 || directions.is_empty() {
        return Ok(());
    }
    let columns = by_column(events, trial.width());
    let reweigher = Reweigher::new(trial, fit, &columns, rate.value, control)?;
    // The slope, and the mean that a move of one error, to either side, adds to the true rate's logit.
    let both_ways = |machine: &mut Machine, direction: &[f64], control: &Control| -> Result<[f64; 2]> {
        let [ahead, back] = [STEP, -STEP].map(|by| {
            reweigher.change(machine, &direction.iter().map(|x| x * by).collect::<Vec<_>>(), control)
        });
        let ((ahead, overlap), (back, other)) = (ahead?, back?);
        if !(ahead + back + overlap + other).is_finite() {
            return Ok([[ahead, -back, 0.0].into_iter().find(|x| x.is_finite()).unwrap_or(0.0) / STEP, 0.0]);
        }
        // A rule made from the same estimates is shaped to their errors, and so looks better than it is.
        let mean = if trial.is_own { overlap + other - (ahead + back) } else { ahead + back };
        Ok([(ahead - back) / (2.0 * STEP), mean / (2.0 * STEP * STEP)])
    };
    let (mut variance, mut bend) = (0.0, 0.0);
    let mut machine = reweigher.machine();
    let nanos = (machine.tape().row_nanos() + 2.0) * (2 * directions.len() * reweigher.base.len()) as f64;
    let along =
        |machine: &mut Machine, j: usize, control: &Control| both_ways(machine, &directions[j], control);
    for [slope, mean] in control.local().map(directions.len(), nanos, machine.copier(), along)? {
        (variance, bend) = (variance + slope * slope, bend + mean);
    }
    // A fit hugs its own rows, so the truth tends to lie on one side of it: wider, for a scale.
    let (bias, scales) = (refit_bias(model, fit, seed.child("bias"), control)?, scales(model, fit));
    let shift: Vec<f64> =
        bias.iter().zip(&scales).map(|(bias, scale)| (-bias).clamp(-scale.abs(), scale.abs())).collect();
    rate.spread = variance.sqrt();
    rate.drift =
        (both_ways(&mut machine, &shift, control)?[0] + bend).clamp(-3.0 * rate.spread, 3.0 * rate.spread);
    Ok(())
}

/// The truth's parameters, each moved one error to the side that raises the rate.
pub(super) fn pessimistic(
    trial: &Trial,
    rate: f64,
    events: &Events,
    again: Again,
    control: &Control,
) -> Result<Trial> {
    let (model, Some(fit)) = (&trial.truth.model, &trial.truth.fit) else { return Ok(trial.clone()) };
    let (mut moves, columns) = (vec![0.0; fit.values.len()], by_column(events, trial.width()));
    if !events.is_empty() && rate < 1.0 {
        let reweigher = Reweigher::new(trial, fit, &columns, rate, control)?;
        let mut machine = reweigher.machine();
        for (i, scale) in scales(model, fit).into_iter().enumerate().filter(|(_, scale)| *scale != 0.0) {
            let nudge: Vec<f64> = (0..moves.len()).map(|j| if j == i { STEP * scale } else { 0.0 }).collect();
            let side = if reweigher.change(&mut machine, &nudge, control)?.0 < 0.0 { -1.0 } else { 1.0 };
            // One error in the parameter itself, unless that would leave its range.
            let (parameter, value) = (&model.parameters[i], fit.values[i]);
            let target = value + side * fit.error(i);
            let [to, from] = [target, value].map(|at| parameter.chart.coordinate(value, at));
            moves[i] = if parameter.chart.can_start(target) { to - from } else { side * scale };
        }
    }
    // Correlations, for one, may not all move so far at once.
    let candidates = (0..12).map(|halvings| {
        moved(model, &fit.values, &moves.iter().map(|by| by / f64::from(1 << halvings)).collect::<Vec<_>>())
    });
    let mut values = candidates
        .into_iter()
        .find(|values| trial.truth.at(values.clone()).check().is_ok())
        .unwrap_or(fit.values.clone());
    for (i, outward, change) in edge_changes(trial, fit, again)? {
        values[i] = if change > 0.0 { outward } else { values[i] };
    }
    Ok(trial.at(values))
}
