//! Carries the error of a multivariate normal's many estimates into a rate, by drawn refits.
//!
//! The fit stands in for the truth. A refit of it gives a rule, which rows of the refit flatter as the fit's own
//! rows flatter the real rule, and rows of the fit do not. That difference is measured in the scores, where it
//! hardly depends on what the truth is. In the rate it would: fitted classes lie farther apart than true ones.

use std::cell::OnceCell;
use std::sync::Arc;

use super::Class;
use super::rate::Uncertainty;
use super::rule::or_rejected;
use super::trial::Trial;
use crate::error::Result;
use crate::expr::{Graph, Machine, Rows, Tape};
use crate::fit::{Estimates, Moments, Whole};
use crate::math::linalg::Matrix;
use crate::math::moments::median;
use crate::math::simd::*;
use crate::math::special::{normal_cdf, normal_quantile};
use crate::model::{Part, Source, compiled};
use crate::parallel::Control;
use crate::random::{Seed, Stream, gamma};
use crate::vectorized;

/// Up to this many estimates of a factor's normals are moved one by one. It is all those of 12 columns.
const MAX_MOVED: usize = 90;
/// The refits and the rows that each is tried on; and the same where a row takes longer than `SLOW` nanoseconds.
const EFFORT: [[usize; 2]; 2] = [[40, 2048], [16, 1024]];
const SLOW: f64 = 5000.0;
/// Sorted rows are averaged in bands, which end at these shares: at -1.5, -0.5, 0.5 and 1.5 sigmas of a normal.
const BANDS: [f64; 5] = [0.066_807, 0.308_538, 0.691_462, 0.933_193, 1.0];
/// A normal's mean in each of them.
const MIDDLES: [f64; 5] = [-1.938_677, -0.920_645, 0.0, 0.920_645, 1.938_677];
/// No refit leaves the scores less than this share of their scatter.
const LEAST_SCALE: f64 = 0.2;
/// The sigmas out, at least and at most, of errors that no search has found.
const UNFOUND: [f64; 2] = [9.0, 37.0];

/// A fitted normal, as a source of refits.
struct Fitted<'a> {
    whole: Whole<'a>,
    mean: Vec<f64>,
    root: Matrix,
    /// The rows that would give it the errors that it has, were they all its own.
    rows: f64,
    shrinkage: f64,
}

/// Each row's log ratio, and its excess as the guard measures it.
type Scores = [Vec<f64>; 2];

/// The scores of the trial itself, and for each refit those of rows of the fit and of the refit.
struct Tried {
    own: Scores,
    refits: Vec<[Scores; 2]>,
}

pub(super) struct Refits<'a> {
    normals: Vec<Fitted<'a>>,
    seed: Seed,
    tried: OnceCell<Tried>,
}

impl<'a> Fitted<'a> {
    fn new(class: &Class, fit: &Estimates, whole: Whole<'a>) -> Self {
        let (gaussian, size) = (whole.gaussian, whole.gaussian.columns.len());
        let covariance = gaussian.covariance(&class.model, &class.values);
        let (params, per_row) =
            if whole.spreads.is_empty() { (&whole.means, 1.0) } else { (&whole.spreads, 0.5) };
        let relative =
            (0..size).map(|c| fit.error(params[c]).powi(2) / covariance[(c, c)]).sum::<f64>() / size as f64;
        let shrinkage = params.last().map_or(0.0, |&i| fit.uncertainty.shrinkage(i));
        let least = if shrinkage > 0.0 || whole.spreads.is_empty() { 2.0 } else { size as f64 + 1.0 };
        let (mean, rows) = (gaussian.mean(&class.model, &class.values), (per_row / relative).max(least));
        Self { mean, root: covariance.root(), rows, shrinkage, whole }
    }

    /// Sets its `values` to those of a refit. The scatter is Wishart's, drawn as Bartlett (1933) did.
    fn draw(&self, stream: &mut Stream, values: &mut [f64]) {
        let (size, scale, mut normals) =
            (self.mean.len(), self.rows.sqrt().recip(), vec![0.0; self.mean.len()]);
        stream.normals(&mut normals);
        let mean: Vec<f64> =
            self.mean.iter().zip(self.root.apply(&normals)).map(|(mean, by)| mean + scale * by).collect();
        if self.whole.spreads.is_empty() {
            return self.whole.means.iter().zip(mean).for_each(|(&i, mean)| values[i] = mean);
        }
        let freedom = self.rows - f64::from(!self.whole.means.is_empty());
        let mut halves: Vec<f64> =
            (0..size.next_multiple_of(LANES)).map(|j| 0.5 * (freedom - j as f64).max(1e-3)).collect();
        vectorized!(simd => {
            let mut generator = stream.open(simd);
            for shapes in halves.as_chunks_mut().0 {
                gamma(&mut generator, load(simd, shapes)).store_array(shapes);
            }
            generator.close(stream);
        });
        // With fewer rows than columns, the last columns of the triangle stay empty.
        let (mut triangle, rank) = (Matrix::zeros(size), freedom.round() as usize);
        for i in 0..size {
            stream.normals(&mut triangle[i][..i.min(rank)]);
            triangle[(i, i)] = if i < rank { (2.0 * halves[i]).sqrt() } else { 0.0 };
            triangle[i].iter_mut().for_each(|entry| *entry *= scale);
        }
        let root = self.root.times(&triangle);
        let refit =
            Moments { rows: self.rows, mean, covariance: root.symmetric_product(&root), shrinkage: 0.0 };
        self.whole.write(&refit.shrunken(self.shrinkage), values);
    }
}

/// How far each row lies on the side of an error, whether by its ratio or by the guard.
struct Margins<'a> {
    trial: &'a Trial,
    /// The scatter of each of the two scores, and the range of the margin, in the trial itself.
    scales: [f64; 2],
    range: [f64; 2],
}

impl<'a> Margins<'a> {
    fn new(trial: &'a Trial, own: &Scores) -> Self {
        let scale = |scores: &Vec<f64>| {
            let finite: Vec<f64> = scores.iter().copied().filter(|score| score.is_finite()).collect();
            let middle = if finite.is_empty() { return 1.0 } else { median(&finite) };
            Some(median(&Vec::from_iter(finite.iter().map(|score| (score - middle).abs()))))
                .filter(|own| own.is_normal())
                .unwrap_or(1.0)
        };
        let unlimited =
            Self { trial, scales: own.each_ref().map(scale), range: [f64::NEG_INFINITY, f64::INFINITY] };
        let finite: Vec<f64> = unlimited.of(own).into_iter().filter(|margin| margin.is_finite()).collect();
        Self { range: crate::math::moments::extremes(&finite), ..unlimited }
    }

    fn of(&self, [ratios, excesses]: &Scores) -> Vec<f64> {
        let (rule, sign) = (&self.trial.rule, if self.trial.is_good { 1.0 } else { -1.0 });
        let margin = |(ratio, excess): (&f64, &f64)| {
            let guard = if rule.guard.is_on() {
                (excess - rule.guard.slack) / self.scales[1]
            } else {
                f64::NEG_INFINITY
            };
            let margin = sign * ((rule.cut - ratio) / self.scales[0]).max(guard);
            if margin.is_finite() { margin } else { margin.max(self.range[0]).min(self.range[1]) }
        };
        ratios.iter().zip(excesses).map(margin).collect()
    }

    /// The mean margin in each of the [`BANDS`].
    fn bands(&self, scores: &Scores) -> [f64; 5] {
        let (mut margins, mut first) = (self.of(scores), 0);
        BANDS.map(|share| {
            let len = (share * margins.len() as f64) as usize - first;
            let rest = &mut margins[first..];
            rest.select_nth_unstable_by(len - 1, f64::total_cmp);
            first += len;
            rest[..len].iter().sum::<f64>() / len as f64
        })
    }
}

/// Margins against the normal scores of their ranks. It is straight between its knots, and beyond them.
struct Curve(Vec<(f64, f64)>);

impl Curve {
    /// The sigmas out at which errors begin.
    fn crossing(&self) -> f64 {
        let next = self.0.partition_point(|knot| knot.1 < 0.0).clamp(1, self.0.len() - 1);
        let [(from, low), (to, high)] = [self.0[next - 1], self.0[next]];
        from - low * (to - from) / (high - low)
    }

    /// With a `change` in each band. Beyond those it goes on as from the middle band to the last.
    fn changed(&self, change: [f64; 5]) -> Self {
        let mut knots: Vec<(f64, f64)> = Vec::new();
        for (k, &(sigmas, margin)) in self.0.iter().enumerate() {
            let outer = if sigmas > 0.0 { 4 } else { 0 };
            let beyond = change[2] + (change[outer] - change[2]) * sigmas / MIDDLES[outer];
            let changed = margin
                + MIDDLES.iter().position(|&middle| middle == sigmas).map_or(beyond, |band| change[band]);
            let least =
                knots.last().map_or(f64::MIN, |last| last.1 + LEAST_SCALE * (margin - self.0[k - 1].1));
            knots.push((sigmas, changed.max(least)));
        }
        Self(knots)
    }
}

fn scores(
    trial: &Trial,
    machine: &mut Machine,
    rows: usize,
    seed: Seed,
    control: &Control,
) -> Result<Scores> {
    let [mut ratios, mut excesses] = [vec![0.0; rows], vec![0.0; rows]];
    machine.bind(&trial.inputs());
    machine.fill(&Rows::new([], rows), seed, &mut [&mut ratios, &mut excesses], control)?;
    Ok([ratios, excesses])
}

impl<'a> Refits<'a> {
    /// `None` if the class has no normal that needs them.
    pub fn new(class: &'a Class, fit: &Estimates, seed: Seed) -> Option<Self> {
        let mut normals = Vec::new();
        for factor in class.model.root.factors() {
            let mut wholes = Vec::new();
            factor.walk(&mut |part| {
                let Part::Gaussian(gaussian) = part else { return };
                wholes.extend(Whole::of(&class.model, gaussian, &fit.at_bound));
            });
            let params = || wholes.iter().flat_map(Whole::params);
            if params().count() > MAX_MOVED || params().any(|i| fit.uncertainty.shrinkage(i) > 0.0) {
                normals.extend(wholes.into_iter().map(|whole| Fitted::new(class, fit, whole)));
            }
        }
        (!normals.is_empty()).then_some(Self { normals, seed, tried: OnceCell::new() })
    }

    pub fn normals(&self) -> impl Iterator<Item = &Whole<'a>> {
        self.normals.iter().map(|normal| &normal.whole)
    }

    /// The scores depend on no cut, so they serve every trial of the class.
    fn tried(&self, trial: &Trial, control: &Control) -> Result<&Tried> {
        if let Some(known) = self.tried.get() {
            return Ok(known);
        }
        let tape: Arc<Tape> = compiled(&trial.models(), ("refits", trial.key()), || {
            let graph = Graph::default();
            let (_, judgement) = trial.draw(&graph, &mut Source::Random, false);
            Tape::new(&graph, &[], &[or_rejected(judgement.ratio()), judgement.excess()])
        });
        let ([count, rows], normals, seed) =
            (EFFORT[usize::from(tape.row_nanos() > SLOW)], &self.normals, self.seed);
        let mut machine = Machine::new(&tape, &trial.inputs());
        let own = scores(trial, &mut machine, 4 * rows, seed.child("own"), control)?;
        let is_truth = |class: &Class| {
            class.fit.as_ref().zip(trial.truth.fit.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b))
        };
        let side = (usize::from(!trial.is_good)..trial.rule.classes.len())
            .find(|&side| trial.is_own && is_truth(&trial.rule.classes[side]));
        let try_refit = |machine: &mut Machine, k: usize, control: &Control| {
            let (mut values, mut stream, mut trial) =
                (trial.truth.values.clone(), seed.stream(k as u64), trial.clone());
            normals.iter().for_each(|normal| normal.draw(&mut stream, &mut values));
            side.into_iter().for_each(|side| trial.rule.classes[side].values.clone_from(&values));
            // Both sets of rows are made of the same random numbers, so that their difference has little noise.
            let of_fit = scores(&trial, machine, rows, seed.nth(k as u64), control)?;
            trial.truth.values = values;
            Ok([of_fit, scores(&trial, machine, rows, seed.nth(k as u64), control)?])
        };
        let refits =
            control.map(count, (2 * count * rows) as f64 * tape.row_nanos(), machine.copier(), try_refit)?;
        Ok(self.tried.get_or_init(|| Tried { own, refits }))
    }

    /// What they leave unknown of the trial's `rate`, which is 0 if no error was found.
    pub fn uncertainty(&self, trial: &Trial, rate: f64, control: &Control) -> Result<Uncertainty> {
        let Tried { own, refits } = self.tried(trial, control)?;
        let margins = Margins::new(trial, own);
        let mut curve = Curve(MIDDLES.into_iter().zip(margins.bands(own)).collect());
        // The rate itself gives a knot beyond the reach of these few rows.
        #[expect(clippy::manual_clamp, reason = "clamp would keep a NaN")]
        let sigmas = if rate > 0.0 {
            -normal_quantile(rate)
        } else {
            curve.crossing().max(UNFOUND[0]).min(UNFOUND[1])
        };
        if sigmas > MIDDLES[4] + 0.2 && curve.0[4].1 < 0.0 {
            curve.0.push((sigmas, 0.0));
        } else if sigmas < MIDDLES[0] - 0.2 && curve.0[0].1 > 0.0 {
            curve.0.insert(0, (sigmas, 0.0));
        }
        let shift = |(): &mut (), k: usize, _: &Control| {
            let [of_fit, of_refit] = refits[k].each_ref().map(|scores| margins.bands(scores));
            Ok(curve.crossing()
                - curve.changed(std::array::from_fn(|band| of_fit[band] - of_refit[band])).crossing())
        };
        let mut shifts =
            control.map(refits.len(), 10.0 * (refits.len() * own[0].len()) as f64, || (), shift)?;
        shifts.retain(|shift| shift.is_finite());
        let count = shifts.len().max(2) as f64;
        let drift = shifts.iter().sum::<f64>() / count;
        let variance = shifts.iter().map(|shift| (shift - drift).powi(2)).sum::<f64>() / (count - 1.0);
        // The drift is itself a mean of so many, and the variance is as unsure as Student's t allows for.
        let spread = (variance * (1.0 + 1.0 / count) * (1.0 + 2.5 / count)).sqrt();
        Ok(Uncertainty {
            spread,
            drift,
            unseen: if rate > 0.0 { rate } else { normal_cdf(-sigmas) },
            edges: Vec::new(),
        })
    }
}
