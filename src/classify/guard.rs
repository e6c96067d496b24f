//! The guard: a row far out in the good class's tails is rejected, whatever its ratio.
//!
//! Each column has an edge on either side, at a tail's quantile, and a multivariate normal has an
//! ellipsoid. A row's *excess* is how far it lies past the edge, in units of the edge's distance from
//! the median: -1 at the median and 0 at the edge. It is the largest over the columns, and the least
//! over a mixture's components. The guard rejects an excess above its `slack`.

use serde::{Deserialize, Serialize};

use super::Class;
use crate::data::Censoring;
use crate::expr::{Expr, Graph, Tier};
use crate::family::Side;
use crate::function;
use crate::math::simd::*;
use crate::math::special::{beta_ppf, chi2_isf, normal_cdf};
use crate::model::{Arg, Gaussian, Leaf, Part, Scope};

/// The tail that sets the scale of an excess where there is no guard to set it.
const USUAL_TAIL: f64 = 1e-6;
const LEAST_TAIL: f64 = 1e-300;

// Each leaves a score as it is, unless a value lies outside its limits.
function!(FENCE, 0.07, uniform = 0b1100, |score, x, low, high| {
    (x.simd_lt(low) | x.simd_gt(high)).select(splat(x.simd, f64::NEG_INFINITY), score)
});
function!(TWO_FENCES, 0.1, uniform = 0b1101100, |score, x, low, high, y, least, most| {
    (x.simd_lt(low) | x.simd_gt(high) | y.simd_lt(least) | y.simd_gt(most))
        .select(splat(x.simd, f64::NEG_INFINITY), score)
});

// The excess of `x`, whose unit is `least` or more. An edge may be infinite.
function!(EXCESS, 0.25, uniform = 0b11110, |x, median, low, high, least| {
    let is_low = x.simd_lt(median);
    let (past, span) = (is_low.select(low - x, x - high), is_low.select(median - low, high - median));
    let unit = span.simd_lt(least).select(least, span);
    unit.simd_eq(f64::INFINITY).select(splat(x.simd, -1.0), past / unit)
});

#[derive(Clone, Serialize, Deserialize)]
pub struct Guard {
    /// The share of good rows beyond each edge. At 0 nothing is rejected.
    pub tail: f64,
    /// The largest excess among the good class's cross-validated rows, or 0 if that is more.
    pub slack: f64,
    /// In the order of the model: each leaf's tail and each multivariate normal's squared distance.
    reaches: Vec<f64>,
}

/// The squared distance, in fitted sigmas, that a new row of a normal law in so many `columns` passes
/// with probability `tail`. The covariance is from `rows` rows, of which the means used up `used`. This
/// is Hotelling's law, and Student's for one column.
fn predictive_distance(tail: f64, columns: f64, rows: f64, used: f64) -> f64 {
    let freedom = (rows - used - columns + 1.0).max(1.0);
    (rows + used) * (1.0 / beta_ppf(tail, freedom / 2.0, columns / 2.0) - 1.0)
}

/// The rows whose plain covariance would put new rows as far out as this normal's does, which is from so many `rows`.
/// That goes by the share of its own distance that a row has taken up: its leverage, as in ridge regression.
fn unshrunken_rows(class: &Class, gaussian: &Gaussian, rows: f64) -> f64 {
    let last = gaussian.corr.last().and_then(Arg::as_param);
    let shrinkage = last.zip(class.fit.as_ref()).map_or(0.0, |(i, fit)| fit.uncertainty.shrinkage(i));
    let covariance = (shrinkage > 0.0).then(|| gaussian.covariance(&class.model, &class.values));
    let Some((precision, covariance)) = covariance.and_then(|own| Some((own.inverse()?, own))) else {
        return rows;
    };
    let fitted: f64 =
        (0..covariance.size).map(|c| 1.0 - shrinkage * precision[(c, c)] * covariance[(c, c)]).sum();
    // Each sigma adds 3 / n of its own.
    let leverage = 1.0 - (1.0 - fitted / rows).max(0.0) * (1.0 - 3.0 * shrinkage / rows).max(0.0);
    // Fewer columns than there are may carry the distance, and the rows bound how well any is known.
    (covariance.size as f64 / leverage).min(covariance.size as f64 + rows)
}

fn count_fitted<'a>(args: impl IntoIterator<Item = &'a Arg>) -> usize {
    let mut params: Vec<usize> = args.into_iter().flat_map(Arg::params).collect();
    params.sort_unstable();
    params.dedup();
    params.len()
}

/// Adds the reach of each law in `part`, allowing for the error of its fit to `rows` rows.
fn add_reaches(class: &Class, part: &Part, tail: f64, rows: f64, reaches: &mut Vec<f64>) {
    match part {
        // Any family's tail is moved as far as a normal's would be.
        Part::Leaf(leaf) => reaches.push(match count_fitted(&leaf.args) {
            0 => tail,
            count => {
                let sigmas = predictive_distance(2.0 * tail, 1.0, rows, count as f64 - 1.0).sqrt();
                normal_cdf(-sigmas).max(LEAST_TAIL).min(tail)
            }
        }),
        Part::Gaussian(gaussian) => {
            let (columns, used) = (gaussian.columns.len() as f64, count_fitted(&gaussian.mu).min(1) as f64);
            reaches.push(match count_fitted(gaussian.sigma.iter().chain(&gaussian.corr)) {
                0 => chi2_isf(tail, columns) * (1.0 + used / rows),
                _ => predictive_distance(tail, columns, unshrunken_rows(class, gaussian, rows), used)
                    .min(f64::MAX),
            });
        }
        Part::Mixture(mixture) => {
            for (part, share) in
                mixture.parts.iter().zip(class.model.component_shares(mixture, &class.values))
            {
                add_reaches(class, part, tail, (rows * share.min(1.0)).max(1.0), reaches);
            }
        }
        Part::Joint(parts) => parts.iter().for_each(|part| add_reaches(class, part, tail, rows, reaches)),
    }
}

impl Guard {
    pub fn new(good: &Class, tail: f64) -> Self {
        let (scale, mut reaches) = (if tail > 0.0 { tail } else { USUAL_TAIL }, Vec::new());
        add_reaches(good, &good.model.root, scale, good.rows.max(1.0), &mut reaches);
        Self { tail, slack: 0.0, reaches }
    }

    pub fn is_on(&self) -> bool {
        self.tail > 0.0
    }

    /// At most the share of the rows of `root`, the good model, that it rejects.
    pub(super) fn rate(&self, root: &Part) -> f64 {
        let edges = |part: &Part| if let Part::Gaussian(_) = part { 1 } else { 2 * part.columns().len() };
        self.tail * root.factors().iter().map(edges).sum::<usize>() as f64
    }

    /// If it is on, and the good class is one multivariate normal: the squared distance beyond which it rejects.
    pub(super) fn ellipsoid(&self) -> Option<f64> {
        self.is_on().then(|| self.reaches[0] * (1.0 + self.slack).powi(2))
    }

    /// What decides its part of a tape.
    pub(super) fn key(&self) -> [bool; 2] {
        [self.is_on(), self.slack > 0.0]
    }

    /// The inputs that [`Guard::edges`] adds to the constant tier.
    pub(super) fn inputs(&self) -> impl Iterator<Item = f64> {
        self.reaches.iter().copied().chain([self.slack])
    }

    pub(super) fn edges<'g>(&self, graph: &'g Graph) -> Edges<'g> {
        let reaches = graph.inputs(Tier::Constant, self.reaches.len()).into_iter();
        Edges { reaches, slack: Some(graph.inputs(Tier::Constant, 1)[0]).filter(|_| self.slack > 0.0) }
    }
}

/// A guard's expressions. Each method uses up the reaches of the part that it is given.
#[derive(Clone)]
pub(super) struct Edges<'g> {
    reaches: std::vec::IntoIter<Expr<'g>>,
    slack: Option<Expr<'g>>,
}

/// The leaf's column, with an angle wrapped to lie among the leaf's quantiles.
fn value<'g>(scope: &Scope<'g>, leaf: &Leaf) -> Expr<'g> {
    let x = scope.columns[leaf.column];
    let is_whole = leaf.truncation == [None, None] && scope.kinds[leaf.column] == Censoring::Exact;
    if is_whole { leaf.family.wrapped(x, &scope.args(&leaf.args)) } else { x }
}

/// The leaf's median, its two edges, and the least unit of its excess.
fn marks<'g>(scope: &Scope<'g>, leaf: &Leaf, tail: Expr<'g>) -> [Expr<'g>; 4] {
    // Levels have no tails.
    if leaf.categorical().is_some() {
        return [0.0, f64::NEG_INFINITY, f64::INFINITY, 1.0].map(|mark| scope.number(mark));
    }
    let quantile = |p, side| scope.leaf_quantile(leaf, p, side, false);
    let least = scope.number(if leaf.family.is_discrete() { 1.0 } else { f64::MIN_POSITIVE });
    [
        quantile(scope.number(0.5), Side::Lower),
        quantile(tail, Side::Lower),
        quantile(tail, Side::Upper),
        least,
    ]
}

impl<'g> Edges<'g> {
    /// Edges at the usual tail of any part, with no allowance for a fit: a measure of distance from it.
    pub fn usual(graph: &'g Graph, root: &Part) -> Self {
        let mut reaches = Vec::new();
        root.walk(&mut |part| match part {
            Part::Leaf(_) => reaches.push(graph.number(USUAL_TAIL)),
            Part::Gaussian(g) => reaches.push(graph.number(chi2_isf(USUAL_TAIL, g.columns.len() as f64))),
            _ => {}
        });
        Self { reaches: reaches.into_iter(), slack: None }
    }

    fn reach(&mut self) -> Expr<'g> {
        self.reaches.next().expect("each law has a reach")
    }

    /// The least and the greatest value that the guard lets through.
    fn limits(&mut self, scope: &Scope<'g>, leaf: &Leaf) -> [Expr<'g>; 2] {
        let [median, low, high, least] = marks(scope, leaf, self.reach());
        self.slack.map_or([low, high], |slack| {
            [low - slack * (median - low).max(least), high + slack * (high - median).max(least)]
        })
    }

    /// The excess of a row at this squared `distance` from the mean of a multivariate normal.
    pub fn excess_at(&mut self, distance: Expr<'g>) -> Expr<'g> {
        (distance / self.reach()).sqrt() - 1.0
    }

    /// The excess of a row of exact values.
    pub fn excess(&mut self, scope: &Scope<'g>, part: &Part) -> Expr<'g> {
        match part {
            Part::Leaf(leaf) => {
                let [median, low, high, least] = marks(scope, leaf, self.reach());
                let excess = scope.graph.call(&EXCESS, &[value(scope, leaf), median, low, high, least]);
                scope.unless_missing(leaf.column, excess, scope.number(-1.0))
            }
            Part::Gaussian(gaussian) => self.excess_at(scope.squared_distance(gaussian)),
            Part::Mixture(mixture) => {
                let each = mixture.parts.iter().zip(scope.selected_shares(mixture));
                each.fold(scope.number(f64::INFINITY), |least, (part, amount)| {
                    least.min(
                        amount.select(self.excess(scope, &part.inside(&mixture.truncation)), f64::INFINITY),
                    )
                })
            }
            Part::Joint(parts) => {
                parts.iter().fold(scope.number(-1.0), |most, part| most.max(self.excess(scope, part)))
            }
        }
    }

    /// True where the excess is surely above the slack. Values may be censored.
    pub fn beyond(&mut self, scope: &Scope<'g>, part: &Part) -> Expr<'g> {
        match part {
            Part::Leaf(leaf) => {
                let (x, [low, high]) = (value(scope, leaf), self.limits(scope, leaf));
                match scope.kinds[leaf.column] {
                    Censoring::Exact => {
                        scope.unless_missing(leaf.column, x.within(low, high).negated(), scope.number(0.0))
                    }
                    Censoring::Above => high.le(x),
                    Censoring::Below => x.lt(low),
                    Censoring::Between => high.le(x).or(scope.uppers[leaf.column].lt(low)),
                    Censoring::Absent => scope.number(0.0),
                }
            }
            Part::Gaussian(gaussian) => {
                let reach = self.reach();
                self.slack
                    .map_or(reach, |slack| reach * (slack + 1.0).square())
                    .lt(scope.squared_distance(gaussian))
            }
            Part::Mixture(mixture) => {
                let each = mixture.parts.iter().zip(scope.selected_shares(mixture));
                each.fold(scope.number(1.0), |all, (part, amount)| {
                    all.and(amount.select(self.beyond(scope, &part.inside(&mixture.truncation)), 1.0))
                })
            }
            Part::Joint(parts) => {
                parts.iter().fold(scope.number(0.0), |any, part| any.or(self.beyond(scope, part)))
            }
        }
    }

    /// `score`, but minus infinity where the row is [`Edges::beyond`]; plain columns go two to a pass. If
    /// there are `walls`, each plain column whose limits are the same in every row is left to them.
    pub fn fenced(
        &mut self,
        scope: &Scope<'g>,
        root: &Part,
        mut score: Expr<'g>,
        mut walls: Option<&mut Vec<Wall<Expr<'g>>>>,
    ) -> Expr<'g> {
        let mut fences = Vec::new();
        for part in root.factors() {
            match part {
                Part::Leaf(leaf)
                    if scope.kinds[leaf.column] == Censoring::Exact && leaf.family.period().is_none() =>
                {
                    let [low, high] = self.limits(scope, leaf);
                    match walls.as_mut().filter(|_| !low.varies() && !high.varies()) {
                        Some(walls) => walls.push(Wall { column: leaf.column, low, high }),
                        None => fences.extend([scope.columns[leaf.column], low, high]),
                    }
                }
                _ => score = self.beyond(scope, part).select(f64::NEG_INFINITY, score),
            }
        }
        fences.chunks(6).fold(score, |score, fences| {
            let fence = if fences.len() == 6 { &TWO_FENCES } else { &FENCE };
            scope.graph.call(fence, &[&[score], fences].concat())
        })
    }
}

/// The least and the greatest value that the guard lets through in one of the rule's columns.
pub(super) struct Wall<T> {
    pub column: usize,
    pub low: T,
    pub high: T,
}
