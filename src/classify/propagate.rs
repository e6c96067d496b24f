//! Carries a fit's uncertainty into a rate: the truth varies while the rule stays as it is.
//!
//! The rate at nearby parameters is the rate here times the mean likelihood ratio of the misclassified
//! rows, so no new draws are needed. Only what widens the support needs them, in `edges.rs`, and the many
//! estimates of a wide normal, in `refits.rs`.

use std::cell::OnceCell;

use super::Class;
use super::edges::edge_changes;
use super::rate::{Uncertainty, probit_slope};
use super::refits::Refits;
use super::reweigh::Reweigher;
use super::trial::{Events, Found, Trial, by_column};
use crate::error::Result;
use crate::fit::{Estimates, Whole};
use crate::math::special::{normal_cdf, normal_quantile};
use crate::model::{Independent, Model, Weight};
use crate::parallel::Control;
use crate::random::Seed;
use crate::refuse;
use crate::simulate::refit_bias;

/// The step, in errors, of the differences that give the rate's slope and curvature.
const STEP: f64 = 0.02;
/// A search that finds no error has looked about this many sigmas out.
const DEPTH: f64 = 20.0;
/// The most correlated columns whose means and sigmas are each tried for a pessimistic truth.
const MAX_PESSIMISTIC: usize = 200;

/// Estimates a trial's rate roughly.
pub(super) type Again<'a> = &'a dyn Fn(&Trial) -> Result<Found>;

/// A fitted class's errors, in the form that every rate of it needs.
pub(super) struct Propagator<'a> {
    truth: &'a Class,
    fit: &'a Estimates,
    /// Parts whose estimates are independent, so that each is moved on its own columns alone.
    parts: Vec<Independent>,
    /// A part, and a one-sigma move of its coordinates. The moves are independent.
    directions: Vec<(usize, Vec<f64>)>,
    refits: Option<Refits<'a>>,
    /// For each parameter, whether the refits carry its error.
    is_refitted: Vec<bool>,
    /// Where the truth tends to lie, from the estimates: a fit hugs its own rows.
    shift: OnceCell<Vec<(usize, Vec<f64>)>>,
    seed: Seed,
}

/// The parameters after a move of each one's coordinate, with each set of shares keeping their sum.
fn moved(model: &Model, values: &[f64], moves: &[f64]) -> Vec<f64> {
    let step = |(i, &by): (usize, &f64)| {
        let (parameter, value) = (&model.parameters[i], values[i]);
        if by == 0.0 {
            return value;
        }
        parameter.at(value, parameter.bounds(value).clamp(parameter.transform.coordinate(value, value) + by))
    };
    let mut new: Vec<f64> = moves.iter().enumerate().map(step).collect();
    for weights in model.root.simplexes() {
        let shares = || weights.iter().filter_map(Weight::share);
        let (rest, total) = (model.remainder(weights, &new), shares().map(|i| new[i]).sum::<f64>());
        shares().for_each(|i| new[i] *= rest / total);
    }
    new
}

/// Each parameter's error in its coordinate; 0 for one on a bound or at an edge.
fn scales(model: &Model, fit: &Estimates) -> Vec<f64> {
    let edges = model.edge_params();
    let scale = |i: usize| fit.error(i) / model.parameters[i].transform.slope(fit.values[i]);
    (0..fit.values.len())
        .map(|i| Some(scale(i)).filter(|scale| scale.is_finite() && !edges.contains(&i)).unwrap_or(0.0))
        .collect()
}

/// Independent one-sigma moves of a part's coordinates, but for those that are refitted. `scales` are the whole's.
fn directions(
    part: &Independent,
    fit: &Estimates,
    scales: &[f64],
    is_refitted: &[bool],
) -> Result<Vec<Vec<f64>>> {
    let (places, params): (Vec<usize>, Vec<usize>) =
        part.params.iter().enumerate().filter(|(_, i)| !is_refitted[**i]).map(|(k, &i)| (k, i)).unzip();
    let root = if params.len() == scales.len() {
        fit.uncertainty.root()?
    } else {
        fit.uncertainty.restricted(&params).root()?
    };
    let direction = |j: usize| {
        let mut moves = vec![0.0; part.params.len()];
        for (k, &i) in params.iter().enumerate().filter(|(_, i)| scales[**i] != 0.0) {
            moves[places[k]] = root[(k, j)] * scales[i] / fit.error(i);
        }
        moves
    };
    Ok((0..root.size).map(direction).filter(|direction| direction.iter().any(|&by| by != 0.0)).collect())
}

/// Where a rule's errors begin.
#[derive(Default)]
struct Border {
    /// The errors that lie nearest to the cut, and the rate's relative slope in the cut.
    rows: Vec<usize>,
    slope: f64,
    /// The share of the errors that the rule is shaped to avoid. The guard's are not: it moves with the fit.
    share: f64,
}

impl Border {
    /// The nearest fifth, and the slope that their distance implies.
    fn new(trial: &Trial, events: &Events, control: &Control) -> Result<Self> {
        let scores = trial.scores(events, control)?;
        let is_guarded = |score: f64| score == f64::NEG_INFINITY && trial.rule.guard.is_on();
        let weighted = scores.iter().zip(trial.weights(events));
        let inside =
            weighted.map(|(&score, weight)| if is_guarded(score) { 0.0 } else { weight }).sum::<f64>();
        let share = inside / trial.weights(events).sum::<f64>();
        let distance = |row: usize| (scores[row] - trial.rule.cut).abs();
        let mut rows: Vec<usize> = (0..scores.len()).filter(|&row| !is_guarded(scores[row])).collect();
        if rows.len() < 20 {
            return Ok(Self { share, ..Self::default() });
        }
        let fifth = rows.len() / 5;
        let reach =
            distance(*rows.select_nth_unstable_by(fifth, |&a, &b| distance(a).total_cmp(&distance(b))).1);
        rows.retain(|&row| distance(row) <= reach);
        rows.sort_unstable();
        Ok(Self { rows, slope: share * (-pxfm::f_log(0.8) / reach).min(2.0), share })
    }
}

impl<'a> Propagator<'a> {
    /// `None` if the truth is exact.
    pub fn new(truth: &'a Class, seed: Seed) -> Result<Option<Self>> {
        let (model, Some(fit)) = (&truth.model, truth.fit.as_deref()) else { return Ok(None) };
        // A sandwich ties the parts together, and a root is of the whole.
        let mut parts = if fit.inflation.is_empty() && !fit.uncertainty.has_root() {
            model.independent_parts()?
        } else {
            Vec::new()
        };
        if parts.is_empty() {
            let (params, columns) = ((0..fit.values.len()).collect(), (0..model.columns.len()).collect());
            parts.push(Independent { model: model.clone(), params, columns });
        }
        let (refits, mut is_refitted) =
            (Refits::new(truth, fit, seed.child("refits")), vec![false; fit.values.len()]);
        refits.iter().flat_map(Refits::normals).flat_map(Whole::params).for_each(|i| is_refitted[i] = true);
        let (scales, mut all) = (scales(model, fit), Vec::new());
        for (k, part) in parts.iter().enumerate() {
            all.extend(directions(part, fit, &scales, &is_refitted)?.into_iter().map(|own| (k, own)));
        }
        Ok(Some(Self {
            truth,
            fit,
            parts,
            directions: all,
            refits,
            is_refitted,
            shift: OnceCell::new(),
            seed,
        }))
    }

    /// That of each part whose bias the refits do not carry.
    fn shift(&self, control: &Control) -> Result<&[(usize, Vec<f64>)]> {
        if let Some(known) = self.shift.get() {
            return Ok(known);
        }
        let (parts, fit, is_refitted, seed) =
            (&self.parts, self.fit, &self.is_refitted, self.seed.child("bias"));
        let of_part = |(): &mut (), k: usize, control: &Control| {
            let Independent { model, params, .. } = &parts[k];
            if params.iter().any(|&i| is_refitted[i]) {
                return Ok(None);
            }
            let (own, seed) =
                (fit.restricted(params), if parts.len() > 1 { seed.nth(k as u64) } else { seed });
            let undone = |(bias, scale): (f64, f64)| (-bias).clamp(-scale.abs(), scale.abs());
            let bias = refit_bias(model, &own, parts.len(), seed, control)?;
            Ok(Some((k, bias.into_iter().zip(scales(model, &own)).map(undone).collect())))
        };
        // A single part shares out its own toys.
        let shifts = match parts.len() {
            1 => vec![of_part(&mut (), 0, control)?],
            count => control.map(count, 1e5 * count as f64, || (), of_part)?,
        };
        Ok(self.shift.get_or_init(|| shifts.into_iter().flatten().collect()))
    }

    /// For each move of a part: the slope of the rate's probit along it, and the mean that it adds to
    /// the true rate's probit if it is as likely to go either way.
    fn slopes(
        &self,
        trial: &Trial,
        rate: f64,
        events: &Events,
        moves: &[(usize, Vec<f64>)],
        control: &Control,
    ) -> Result<Vec<[f64; 2]>> {
        let columns = by_column(events, trial.width());
        let border = if trial.is_own { Border::new(trial, events, control)? } else { Border::default() };
        let (centre, per_log) = (normal_quantile(rate), rate / probit_slope(rate));
        // The change in the probit, and how much less it would be had the rule made the same move.
        let change = |reweigher: &mut Reweigher, direction: &[f64], by: f64, control: &Control| {
            let steps: Vec<f64> = direction.iter().map(|x| x * by).collect();
            let values = moved(reweigher.model, &reweigher.values, &steps);
            let (gain, gaps) = reweigher.gain(&values, control)?;
            let overlap = border.rows.iter().map(|&row| gaps[row] * (gaps[row] - gain)).sum::<f64>();
            let overlap = border.slope * per_log * overlap / border.rows.len().max(1) as f64;
            Ok((normal_quantile(rate * (1.0 + gain)) - centre, overlap))
        };
        let (parts, values) = (&self.parts, &self.truth.values);
        let nanos =
            (trial.row_nanos() / parts.len() as f64 + 3.0) * (2 * moves.len() * columns[0].len()) as f64;
        control.local().map(
            moves.len(),
            nanos,
            || None,
            |known: &mut Option<(usize, Reweigher)>, j, control| {
                let (part, direction) = &moves[j];
                let reweigher = match known {
                    Some((own, reweigher)) if own == part => reweigher,
                    _ => {
                        &mut known
                            .insert((*part, Reweigher::new(&parts[*part], values, &columns, control)?))
                            .1
                    }
                };
                let (ahead, overlap) = change(reweigher, direction, STEP, control)?;
                let (back, other) = change(reweigher, direction, -STEP, control)?;
                if !(ahead + back + overlap + other).is_finite() {
                    return Ok([
                        [ahead, -back, 0.0].into_iter().find(|x| x.is_finite()).unwrap_or(0.0) / STEP,
                        0.0,
                    ]);
                }
                // A rule made from the same estimates is shaped to their errors, and so looks better than it is.
                let mean = overlap + other + (1.0 - 2.0 * border.share) * (ahead + back);
                Ok([(ahead - back) / (2.0 * STEP), mean / (2.0 * STEP * STEP)])
            },
        )
    }

    /// What the fit leaves unknown of a rate that was `found` for the trial.
    pub fn uncertainty(
        &self,
        trial: &Trial,
        (rate, events): &Found,
        again: Again,
        control: &Control,
    ) -> Result<Uncertainty> {
        let edges = edge_changes(trial, self.fit, &self.parts, again, control)?;
        let refitted = match self.refits.as_ref().filter(|_| rate.value < 1.0) {
            Some(refits) => refits.uncertainty(trial, rate.value, control)?,
            None => Uncertainty::default(),
        };
        let known = Uncertainty { edges: edges.into_iter().map(|edge| edge.change).collect(), ..refitted };
        if self.directions.is_empty() || rate.value >= 1.0 {
            return Ok(known);
        }
        if events.is_empty() {
            // The errors lie deeper than was searched, where a few rows may still leave room for them.
            let spread = ((1.0 + DEPTH * DEPTH / 2.0) / self.truth.rows).sqrt();
            return Ok(Uncertainty {
                spread: pxfm::f_hypot(spread, known.spread),
                unseen: if self.refits.is_some() { known.unseen } else { normal_cdf(-DEPTH) },
                ..known
            });
        }
        let moves = [&self.directions[..], self.shift(control)?].concat();
        let slopes = self.slopes(trial, rate.value, events, &moves, control)?;
        let (errors, shifts) = slopes.split_at(self.directions.len());
        let spread = errors.iter().map(|[slope, _]| slope * slope).sum::<f64>().sqrt();
        let drift =
            errors.iter().map(|[_, mean]| mean).chain(shifts.iter().map(|[slope, _]| slope)).sum::<f64>();
        // The parameters' slopes add in squares and their biases in full, so many may have a large drift.
        let most = spread * (errors.len() as f64).sqrt().max(3.0);
        let drift = known.drift + drift.clamp(-3.0 * spread, most);
        Ok(Uncertainty { spread: pxfm::f_hypot(spread, known.spread), drift, unseen: rate.value, ..known })
    }

    /// The trial with each of the truth's parameters moved one error to the side that raises the rate.
    pub fn pessimistic(
        &self,
        trial: &Trial,
        (rate, events): &Found,
        again: Again,
        control: &Control,
    ) -> Result<Trial> {
        let (model, fit, values) = (&*self.truth.model, self.fit, &self.truth.values);
        let (mut scales, mut moves) = (scales(model, fit), vec![0.0; values.len()]);
        for whole in self.refits.iter().flat_map(Refits::normals) {
            if whole.gaussian.columns.len() > MAX_PESSIMISTIC {
                refuse!(
                    Limit,
                    "truth=\"pessimistic\" moves each estimate in turn, and takes a MultivariateNormal of at most {MAX_PESSIMISTIC} columns; a rate's interval allows for the fit's error at any width"
                );
            }
            // So many correlations could not all move at once.
            whole.spreads.iter().skip(whole.gaussian.columns.len()).for_each(|&i| scales[i] = 0.0);
        }
        let (mut params, mut nudges) = (Vec::new(), Vec::new());
        for (k, part) in self.parts.iter().enumerate().filter(|_| !events.is_empty() && rate.value < 1.0) {
            for &i in part.params.iter().filter(|&&i| scales[i] != 0.0) {
                params.push(i);
                nudges.push((k, part.params.iter().map(|&j| if j == i { scales[i] } else { 0.0 }).collect()));
            }
        }
        let slopes = if nudges.is_empty() {
            Vec::new()
        } else {
            self.slopes(trial, rate.value, events, &nudges, control)?
        };
        for (i, [slope, _]) in params.into_iter().zip(slopes) {
            // One error in the parameter itself, unless that would leave its range.
            let (side, transform) = (if slope < 0.0 { -1.0 } else { 1.0 }, model.parameters[i].transform);
            let target = values[i] + side * fit.error(i);
            let [to, from] = [target, values[i]].map(|at| transform.coordinate(values[i], at));
            moves[i] = if transform.can_start(target) { to - from } else { side * scales[i] };
        }
        // Correlations, for one, may not all move so far at once.
        let halved = |times: i32| {
            moved(model, values, &moves.iter().map(|by| by * 0.5f64.powi(times)).collect::<Vec<_>>())
        };
        let mut worst = (0..12)
            .map(halved)
            .find(|own| self.truth.at(own.clone()).check().is_ok())
            .unwrap_or(values.clone());
        for edge in edge_changes(trial, fit, &self.parts, again, control)?
            .into_iter()
            .filter(|edge| edge.change > 0.0)
        {
            worst[edge.param] = edge.outward;
        }
        Ok(trial.at(worst))
    }
}
