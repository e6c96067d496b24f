//! The choice among class models, by leaving each row out in closed form.
//!
//! It only ranks the candidates, so it may cut corners: the transforms and the filled gaps stay as they are.
//! The rates come from folds that repeat the whole training.

use faer::Mat;

use super::moments::{Moments, Smoothing};
use super::sample::Sample;
use crate::error::Result;
use crate::math::elementary::{exp, log};
use crate::math::linalg::dot;
use crate::math::product::add_product;
use crate::math::simd::*;
use crate::parallel::Control;
use crate::{refuse, vectorized};

/// The simplest come first, and win a tie. No shrinkage at all would fail on columns that repeat each other.
const POOLINGS: [f64; 3] = [1.0, 0.5, 0.1];
const SHRINKAGES: [f64; 5] = [1.0, 0.35, 0.1, 0.02, 1e-4];
/// The rows of all the classes that judge the candidates, and the fewest of each class.
const ROWS: [usize; 2] = [2000, 48];
/// A covariance of each class's own must lose less than the pooled one by this share, over the root of the
/// least class's rows. Else it often wins by chance.
const HANDICAP: f64 = 0.6;
/// The log-probability in the good class of a level that no other row has, and that would be rejected.
const UNSEEN: f64 = -1e3;

#[derive(Clone, PartialEq)]
pub(super) struct Choice {
    pub is_transformed: bool,
    pub smoothing: Smoothing,
    /// The factors that are used, in order.
    pub factors: Vec<usize>,
}

/// For each class, the log-probability of each judging row.
type Logs = Vec<Vec<f64>>;

/// The rows that judge: the first of each class, in stretches that are padded to whole vectors.
struct Panel {
    /// For each class: where its stretch begins, and its rows.
    stretches: Vec<(usize, usize)>,
    /// For each row: its class, and its weight, which is 0 for padding.
    sides: Vec<f64>,
    weights: Vec<f64>,
    /// The good class weighs as much as all the others, as it does at a cut of 0.
    log_priors: Vec<f64>,
}

impl Panel {
    fn new(sample: &Sample) -> Self {
        let (each, bad) = (
            (ROWS[0] / sample.rows.len()).max(ROWS[1]),
            sample.rows[1..].iter().map(|own| own.len).sum::<usize>(),
        );
        let mut this = Self { stretches: vec![], sides: vec![], weights: vec![], log_priors: vec![] };
        for (side, class) in sample.rows.iter().enumerate() {
            let prior = if side == 0 { 1.0 } else { class.len as f64 / bad as f64 };
            // A class's only row cannot be left out.
            let (first, count) = (this.sides.len(), if class.len > 1 { class.len.min(each) } else { 0 });
            this.stretches.push((first, count));
            this.log_priors.push(pxfm::f_log(prior));
            this.weights.resize(first + count, prior / count as f64);
            this.weights.resize(first + count.next_multiple_of(LANES), 0.0);
            this.sides.resize(this.weights.len(), side as f64);
        }
        this
    }

    fn zeros(&self) -> Logs {
        vec![vec![0.0; self.sides.len()]; self.stretches.len()]
    }

    /// The loss of the sum of two `Logs`: Brier's score, which is steadier than a count of errors and
    /// forgives a confident mistake as the log score does not. For one class there is only the log score.
    fn loss(&self, logs: &Logs, more: &Logs) -> f64 {
        if logs.len() == 1 {
            return -dot(&logs[0], &self.weights);
        }
        vectorized!(simd => {
            let mut loss = splat(simd, 0.0);
            for i in 0..self.sides.len() / LANES {
                let (mut top, sides) = (splat(simd, f64::MIN), load(simd, &self.sides.as_chunks().0[i]));
                let [mut sum, mut squares, mut own] = [splat(simd, 0.0); 3];
                for is_summing in [false, true] {
                    for k in 0..logs.len() {
                        let term = load(simd, &logs[k].as_chunks().0[i]) + load(simd, &more[k].as_chunks().0[i]);
                        let term = term + self.log_priors[k];
                        top = top.max(term);
                        if is_summing {
                            let odds = exp((term - top).max(splat(simd, -300.0)));
                            (sum, squares) = (sum + odds, odds.mul_add(odds, squares));
                            own = sides.simd_eq(k as f64).select(odds, own);
                        }
                    }
                }
                loss += ((squares / sum - own * 2.0) / sum + 1.0) * load(simd, &self.weights.as_chunks().0[i]);
            }
            loss.to_array().iter().sum()
        })
    }

    /// Each row's log-density under the normals that the other rows give, by the Sherman-Morrison formula;
    /// `None` if rounding has spoilt a covariance. `residuals` are those of the judging rows.
    fn normal_logs(&self, moments: &Moments, residuals: &Mat<f64>, smoothing: Smoothing) -> Option<Logs> {
        let (mut logs, mut whitened, mut factored) = (self.zeros(), Mat::zeros(0, 0), None);
        for (side, logs) in logs.iter_mut().enumerate() {
            if side == 0 || smoothing.pooling < 1.0 {
                let covariance = moments.covariance(side, smoothing);
                let inverse = covariance.cholesky()?.triangular_inverse();
                whitened = Mat::zeros(residuals.nrows(), residuals.ncols());
                add_product(whitened.as_mut(), 1.0, residuals.as_ref(), inverse.view().transpose());
                let scales: Vec<f64> = (0..inverse.size).map(|c| covariance[(c, c)].sqrt().recip()).collect();
                factored = Some((inverse, scales));
            }
            let (inverse, scales) = factored.as_ref()?;
            let log_scale = (0..inverse.size).map(|i| pxfm::f_log(inverse[(i, i)])).sum::<f64>();
            for (k, &(first, count)) in self.stretches.iter().enumerate().filter(|(_, own)| own.1 > 0) {
                let (class, rows) = (&moments.classes[k], first..first + count.next_multiple_of(LANES));
                let apart: Vec<f64> =
                    class.mean.iter().zip(&moments.classes[side].mean).map(|(a, b)| a - b).collect();
                // A row lies `stretch r + offset` from the mean, and takes `weight r r'` out of the covariance.
                let (offset, growth) = (inverse.apply(&apart), class.len as f64 / (class.len - 1) as f64);
                let stretch = if k == side { growth } else { 1.0 };
                let [weight, shrunken] = [1.0 - smoothing.shrinkage, smoothing.shrinkage]
                    .map(|share| share * growth * moments.weight(k, side, smoothing.pooling));
                let (between, out) = (dot(&offset, &offset), logs[rows.clone()].as_chunks_mut().0);
                let [white, plain]: [Vec<&[Lanes]>; 2] = [&whitened, residuals].map(|all| {
                    (0..inverse.size).map(|c| all.col_as_slice(c)[rows.clone()].as_chunks().0).collect()
                });
                vectorized!(simd => for (i, out) in out.iter_mut().enumerate() {
                    let [mut square, mut along, mut narrowing] = [splat(simd, 0.0); 3];
                    for c in 0..white.len() {
                        let r = load(simd, &white[c][i]);
                        (square, along) = (r.mul_add(r, square), r.mul_add(offset[c], along));
                        // The variance that is shrunk toward also loses a share, which acts much as on a lone column.
                        let r = load(simd, &plain[c][i]) * scales[c];
                        let (share, z) = (r * r * shrunken, r * stretch + apart[c] * scales[c]);
                        narrowing = share.mul_add(z * z * (share + 1.0) - 1.0, narrowing);
                    }
                    let (overlap, left) = (square * stretch + along, (-square * weight + 1.0).max(splat(simd, 1e-9)));
                    let distance = (overlap + along) * stretch + between + overlap * overlap * weight / left;
                    ((distance + narrowing + log(left)) * -0.5 + log_scale).store_array(out);
                });
            }
        }
        Some(logs)
    }

    /// The logs of every smoothing under one set of transforms.
    fn candidates(
        &self,
        sample: &Sample,
        is_transformed: bool,
        control: &Control,
    ) -> Result<Vec<(Choice, Logs)>> {
        let moments = sample.moments(is_transformed);
        let mut residuals = Mat::zeros(self.sides.len(), moments.transforms.len());
        for (class, &(first, count)) in moments.classes.iter().zip(&self.stretches) {
            for (c, column) in class.residuals.iter().enumerate() {
                residuals.col_as_slice_mut(c)[first..first + count].copy_from_slice(&column[..count]);
            }
        }
        // In a ratio the Jacobian cancels.
        let is_alone = sample.rows.len() == 1;
        let log_jacobian =
            if is_alone { sample.mean_log_jacobian(moments, self.stretches[0].1) } else { 0.0 };
        let poolings = &POOLINGS[..if is_alone { 1 } else { POOLINGS.len() }];
        let shrinkages = &SHRINKAGES[..if residuals.ncols() > 1 { SHRINKAGES.len() } else { 1 }];
        let find = |(): &mut (), k: usize, control: &Control| {
            control.check()?;
            let smoothing = Smoothing {
                pooling: poolings[k / shrinkages.len()],
                shrinkage: shrinkages[k % shrinkages.len()],
            };
            Ok(self.normal_logs(moments, &residuals, smoothing).map(|mut logs| {
                logs[0].iter_mut().for_each(|log| *log += log_jacobian);
                (Choice { is_transformed, smoothing, factors: Vec::new() }, logs)
            }))
        };
        let (count, width) = (poolings.len() * shrinkages.len(), residuals.ncols());
        let nanos =
            0.1 * (count * sample.rows.len() * (self.sides.len() + width) * (width * width + 50)) as f64;
        Ok(control.map(count, nanos, || (), find)?.into_iter().flatten().collect())
    }

    /// Each row's log-probability under the shares of a factor's levels among the other rows.
    fn factor_logs(&self, sample: &Sample, factor: usize) -> Logs {
        let (counts, mut logs) = (&sample.counts[factor], self.zeros());
        for (side, logs) in logs.iter_mut().enumerate() {
            let total = counts[side].iter().sum::<f64>();
            for (k, &(first, count)) in self.stretches.iter().enumerate() {
                let own = f64::from(k == side);
                let log_share = |(place, count): (usize, &f64)| match counts
                    .iter()
                    .map(|class| class[place])
                    .sum::<f64>()
                {
                    ..=1.0 if side == 0 => UNSEEN,
                    _ => pxfm::f_log((count - own).max(0.5) / (total - own).max(1.0)),
                };
                let by_level: Vec<f64> = counts[side].iter().enumerate().map(log_share).collect();
                for (log, place) in logs[first..first + count].iter_mut().zip(&sample.rows[k].places[factor])
                {
                    *log = place.map_or(0.0, |place| by_level[usize::from(place)]);
                }
            }
        }
        logs
    }
}

/// The first of the least `losses`, each of which has a number.
fn least(losses: impl Iterator<Item = (usize, f64)>) -> Option<(usize, f64)> {
    losses.filter(|own| !own.1.is_nan()).min_by(|a, b| a.1.total_cmp(&b.1))
}

fn add(sum: &mut Logs, logs: &Logs) {
    sum.iter_mut().flatten().zip(logs.iter().flatten()).for_each(|(sum, log)| *sum += log);
}

/// The best choice, and the number of normal models that it was among.
///
/// The factors are independent of all else within a class, so those that repeat each other would be counted
/// twice. They are taken in one at a time, while that lowers the loss.
pub(super) fn choose(sample: &Sample, control: &Control) -> Result<(Choice, usize)> {
    let panel = Panel::new(sample);
    let mut candidates = panel.candidates(sample, false, control)?;
    if sample.has_transforms() {
        candidates.extend(panel.candidates(sample, true, control)?);
    }
    let fewest = sample.rows.iter().map(|class| class.len).min().unwrap_or(1) as f64;
    let best = |more: &Logs| {
        let handicap = |choice: &Choice| 1.0 + HANDICAP * (1.0 - choice.smoothing.pooling) / fewest.sqrt();
        let losses = candidates.iter().map(|(choice, logs)| panel.loss(logs, more) * handicap(choice));
        least(losses.enumerate()).map(|best| best.0)
    };
    let Some(mut chosen) = best(&panel.zeros()) else {
        refuse!(Data, "no covariance of the columns can be computed; rescale any whose values are extreme");
    };
    // One class has nothing to tell it that a factor is idle.
    let mut used: Vec<usize> = (0..sample.counts.len()).filter(|_| sample.rows.len() == 1).collect();
    if used.len() < sample.counts.len() {
        let factors: Vec<Logs> =
            (0..sample.counts.len()).map(|factor| panel.factor_logs(sample, factor)).collect();
        let (mut whole, mut of_factors) = (candidates[chosen].1.clone(), panel.zeros());
        let is_empty = sample.rows[0].numbers.is_empty();
        let mut before = if is_empty { f64::INFINITY } else { panel.loss(&whole, &of_factors) };
        while let Some((factor, loss)) = least(
            (0..factors.len()).filter(|f| !used.contains(f)).map(|f| (f, panel.loss(&factors[f], &whole))),
        ) && loss < before
        {
            control.check()?;
            add(&mut whole, &factors[factor]);
            add(&mut of_factors, &factors[factor]);
            used.push(factor);
            before = loss;
        }
        used.sort_unstable();
        chosen = best(&of_factors).unwrap_or(chosen);
    }
    Ok((Choice { factors: used, ..candidates[chosen].0.clone() }, candidates.len()))
}
