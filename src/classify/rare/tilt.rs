//! The proposal for classes that are each one wide normal, which needs no pilot.
//!
//! Every score is then a quadratic in the truth's normals. Tilting those by the exponential of the score gives another
//! normal, and the tilt with the least Chernoff bound centres it on the errors (Siegmund 1976). Its weights stay steady
//! in any number of columns, where a proposal that is fitted to a pilot's points loses a little in each.

use crate::classify::Class;
use crate::classify::trial::Trial;
use crate::error::Result;
use crate::math::cholesky::{factor, forward};
use crate::math::dense::add_scaled;
use crate::math::linalg::{Matrix, dot};
use crate::math::special::HALF_LOG_TAU;
use crate::model::Part;
use crate::parallel::Control;

/// The range of the logarithm of a tilt, and the golden sections that narrow it to a part in a thousand.
const LOG_TILTS: [f64; 2] = [-22.0, 8.0];
const SECTIONS: usize = 22;
/// The rounds over the conditions of one region, at most, and the gain in its log bound that earns another.
const ROUNDS: usize = 6;
const GAIN: f64 = 0.05;
/// A region whose log bound is so far below another's adds nothing to the rate.
const NEGLIGIBLE: f64 = 15.0;

/// `constant + slope'z - z' curvature z / 2`
#[derive(Clone)]
struct Quadratic {
    constant: f64,
    slope: Vec<f64>,
    curvature: Matrix,
}

/// A normal that is centred on one region of errors.
pub(super) struct Tilted {
    pub mean: Vec<f64>,
    pub covariance: Matrix,
    /// The log of Chernoff's bound on the region's probability.
    pub log_bound: f64,
}

impl Quadratic {
    fn plus(mut self, factor: f64, other: &Self) -> Self {
        self.constant += factor * other.constant;
        add_scaled(&mut self.slope, factor, &other.slope);
        add_scaled(&mut self.curvature.values, factor, &other.curvature.values);
        self
    }

    fn level(size: usize, constant: f64) -> Self {
        Self { constant, slope: vec![0.0; size], curvature: Matrix::zeros(size) }
    }

    /// The log-density of standard normals, up to a constant, with each of the `conditions` times its tilt.
    fn tilted(conditions: &[Self], tilts: &[f64]) -> Self {
        let size = conditions[0].slope.len();
        let standard = Self { curvature: Matrix::identity(size), ..Self::level(size, 0.0) };
        conditions.iter().zip(tilts).fold(standard, |sum, (own, &tilt)| sum.plus(tilt, own))
    }

    /// The log of the integral of its exponential, over that of the standard normals'.
    fn log_integral(self) -> f64 {
        let Self { constant, mut slope, curvature: Matrix { size, values: mut l } } = self;
        if factor(&mut l, size).is_none() {
            return f64::INFINITY;
        }
        forward(&l, size, &mut slope);
        constant + 0.5 * dot(&slope, &slope) + (0..size).map(|i| pxfm::f_log(l[i * size + i])).sum::<f64>()
    }
}

/// Where `height` is least, within [`LOG_TILTS`]. It has one valley, and may be infinite to the right of that.
fn lowest(mut height: impl FnMut(f64) -> Result<f64>) -> Result<(f64, f64)> {
    let ([mut low, mut high], golden) = (LOG_TILTS, (5f64.sqrt() - 1.0) / 2.0);
    let mut at = |x: f64| height(x).map(|height| (x, height));
    let [mut left, mut right] = [at(high - golden * (high - low))?, at(low + golden * (high - low))?];
    for _ in 0..SECTIONS {
        if right.1 < left.1 {
            (low, left) = (left.0, right);
            right = at(low + golden * (high - low))?;
        } else {
            (high, right) = (right.0, left);
            left = at(high - golden * (high - low))?;
        }
    }
    Ok(if right.1 < left.1 { right } else { left })
}

/// The tilt toward the region in which all the `conditions` are positive.
fn tilt(conditions: &[Quadratic], control: &Control) -> Result<Option<Tilted>> {
    let (mut tilts, mut log_bound) = (vec![0.0; conditions.len()], 0.0);
    for _ in 0..ROUNDS {
        let before = log_bound;
        for k in 0..conditions.len() {
            let mut tried = tilts.clone();
            let (log_tilt, found) = lowest(|log_tilt| {
                tried[k] = pxfm::f_exp(log_tilt);
                control.check().map(|()| Quadratic::tilted(conditions, &tried).log_integral())
            })?;
            if found < log_bound - GAIN {
                (tilts[k], log_bound) = (pxfm::f_exp(log_tilt), found);
            }
        }
        if log_bound == before || tilts[1..].iter().all(|&tilt| tilt == 0.0) {
            break;
        }
    }
    let Quadratic { slope, curvature, .. } = Quadratic::tilted(conditions, &tilts);
    Ok(curvature.inverse().map(|covariance| Tilted { mean: covariance.apply(&slope), covariance, log_bound }))
}

/// The mean and the factor of a class that is one wide normal of the same columns as the truth.
fn normal(class: &Class, truth: &Class) -> Option<(Vec<f64>, Matrix)> {
    let ([Part::Gaussian(own)], [Part::Gaussian(drawn)]) =
        (class.model.root.factors(), truth.model.root.factors())
    else {
        return None;
    };
    let mean = own.mean(&class.model, &class.values);
    let is_alike = class.model.columns == truth.model.columns
        && own.columns == drawn.columns
        && own.transforms == drawn.transforms;
    let is_plain = own.is_wide() && is_alike && mean.iter().all(|mean| mean.is_finite());
    Some((mean, is_plain.then(|| own.covariance(&class.model, &class.values).cholesky())??))
}

/// For each of the rule's classes, minus half the squared distance from it, and its log-density at its mean.
fn scores(trial: &Trial) -> Option<Vec<(Quadratic, f64)>> {
    let (centre, root) = normal(&trial.truth, &trial.truth)?;
    let of = |class: &Class| {
        let (mean, lower) = normal(class, &trial.truth)?;
        let whitener = lower.triangular_inverse();
        let offset =
            whitener.apply(&Vec::from_iter(centre.iter().zip(mean).map(|(centre, mean)| centre - mean)));
        let map = whitener.times(&root).transposed();
        let slope = map.apply(&offset).into_iter().map(|slope| -slope).collect();
        let peak = (0..lower.size).map(|i| -pxfm::f_log(lower[(i, i)]) - HALF_LOG_TAU).sum();
        Some((
            Quadratic {
                constant: -0.5 * dot(&offset, &offset),
                slope,
                curvature: map.symmetric_product(&map),
            },
            peak,
        ))
    };
    trial.rule.classes.iter().map(of).collect()
}

/// A normal for each region that holds errors; `None` unless each class is one wide normal.
pub(super) fn tilts(trial: &Trial, control: &Control) -> Result<Option<Vec<Tilted>>> {
    let (rule, Some(scores)) = (&trial.rule, scores(trial)) else { return Ok(None) };
    let ((good, peak), size) = (&scores[0], trial.width());
    // Each of these is positive in a row that is accepted.
    let against = |((kind, other), share): (&(Quadratic, f64), &f64)| {
        Quadratic::level(size, peak - other - pxfm::f_log(*share) - rule.cut).plus(1.0, good).plus(-1.0, kind)
    };
    let mut conditions: Vec<Quadratic> = scores[1..].iter().zip(rule.shares()).map(against).collect();
    if conditions.is_empty() {
        conditions.push(Quadratic::level(size, peak - rule.cut).plus(1.0, good));
    }
    conditions
        .extend(rule.guard.ellipsoid().map(|reach| Quadratic::level(size, 0.5 * reach).plus(1.0, good)));
    // A cut may be so far out that it takes in every row, or none.
    conditions.iter_mut().for_each(|own| own.constant = own.constant.clamp(-1e100, 1e100));
    let regions = match trial.is_good {
        true => conditions.iter().map(|own| vec![Quadratic::level(size, 0.0).plus(-1.0, own)]).collect(),
        false => vec![conditions],
    };
    let found =
        regions.iter().map(|region| tilt(region, control)).collect::<Result<Option<Vec<Tilted>>>>()?;
    Ok(found.map(|mut found| {
        let top = found.iter().fold(f64::MIN, |top, own| top.max(own.log_bound));
        found.retain(|own| own.log_bound > (top - NEGLIGIBLE).max(-600.0));
        found
    }))
}
