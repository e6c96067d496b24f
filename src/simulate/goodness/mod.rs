//! Goodness of fit, calibrated by refitted toys.

pub(crate) mod checks;
pub(crate) mod dependence;
pub(crate) mod panel;
pub(crate) mod scores;
pub(crate) mod sort;
pub(crate) mod stretches;
pub(crate) mod uniformity;

use self::checks::Check;
use self::panel::Panel;
use self::scores::Scoring;
use super::toys::Report;
use super::{FitSpec, ToySpec, Toys};
use crate::data::{Censoring, Dataset, Observations};
use crate::error::Result;
use crate::model::{Model, Part};
use crate::parallel::Control;
use crate::random::Seed;
use crate::refuse;

/// Each column is tested given those before it, which writes the factor of their correlations out.
const MAX_CORRELATED: usize = 60;

/// A name, a statistic and its p-value.
pub type Test = (String, f64, f64);

pub struct Goodness {
    pub tests: Vec<Test>,
    /// For the least of the p-values, allowing for their number.
    pub pvalue: f64,
    pub toys: usize,
    /// The same, roughly, but reaching far below one in the number of toys.
    pub extrapolated: f64,
}

/// The rows at which toys stand for any more: in all, for each parameter, and for each count that is rounded up.
const LIMITING_ROWS: usize = 10_000;
const ROWS_A_PARAMETER: usize = 1000;
const ROWS_A_COUNT: usize = 10;

/// Beyond the one set in so many that is most extreme, ranks are too coarse to compare statistics by.
const FAR_TAIL: usize = 50;
/// The tail's slope is measured from there to so many times its rank.
const SLOPE_SPAN: usize = 5;

/// One statistic in the data and then in each toy. The data count as one more toy.
struct Tail {
    /// For each set, the sets whose statistic is at least as large.
    reached: Vec<usize>,
    /// The log of that, which in the far tail follows a straight line in the statistic.
    log_ranks: Vec<f64>,
}

impl Tail {
    /// Statistics within `tie` of each other are equal.
    fn new(values: Vec<f64>, tie: f64) -> Self {
        let mut order: Vec<(f64, usize)> = values.iter().copied().zip(0..).collect();
        order.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let (mut reached, mut count) = (vec![0; values.len()], 0);
        for &(own, set) in &order {
            count += order[count..].iter().take_while(|other| !(other.0 < own - tie)).count();
            reached[set] = count;
        }
        let far = (values.len() / FAR_TAIL).max(2);
        let [outer, inner] =
            [far, SLOPE_SPAN * far].map(|rank| order.get(rank - 1).map_or(f64::NAN, |own| own.0));
        let log_rank = |(&value, &rank): (&f64, &usize)| match rank < far && outer - inner > 100.0 * tie {
            true => {
                pxfm::f_log(far as f64) - (value - outer) / (outer - inner) * pxfm::f_log(SLOPE_SPAN as f64)
            }
            false => pxfm::f_log(rank as f64),
        };
        Self { log_ranks: values.iter().zip(&reached).map(log_rank).collect(), reached }
    }
}

/// The sets that are as extreme as the data, each in the tail where it is most so.
fn as_extreme(tails: &[Tail]) -> usize {
    if let [only] = tails {
        return only.reached[0];
    }
    let least = |set: usize| tails.iter().map(|tail| tail.log_ranks[set]).fold(f64::INFINITY, f64::min);
    (0..tails[0].reached.len()).filter(|&set| least(set) <= least(0) + 1e-6).count()
}

fn scoring(design: &ToySpec, data: &Dataset) -> Result<Scoring> {
    let is_censored = |table: usize| data.layout.groups[table].iter().any(|&kind| kind != Censoring::Exact);
    let censored: usize =
        (0..data.groups.len()).filter(|&table| is_censored(table)).map(|table| data.groups[table].len).sum();
    Ok(match design.limits.iter().filter(|limits| limits.bins.is_some()).count() {
        0 if data.layout.weighted || design.counted.is_some() || 2 * censored > data.len() => Scoring::Even,
        0 => Scoring::Random,
        binned if binned == design.limits.len() => Scoring::Binned,
        _ => refuse!(Model, "goodness takes histograms or rows, not both at once; fit and test them apart"),
    })
}

/// That of each part, or of the whole.
fn scorings(design: &ToySpec, given: &Observations, data: &Dataset) -> Result<Vec<Scoring>> {
    if design.parts.is_empty() {
        return Ok(vec![scoring(design, data)?]);
    }
    let each = design.parts.iter().zip(given.split(&design.truth.channels));
    each.map(|(own, given)| scoring(own, &Dataset::new(&own.truth, &given)?)).collect()
}

/// Smaller counts for the toys of a frequency table whose continuous values would each have to be drawn.
///
/// Long before there are so many, each statistic has its limiting distribution, which is free of their number.
/// Constraints, yields and other parts are weighed against that number, so with those it must stay.
fn reduced_counts(model: &Model, given: &Observations, data: &Dataset) -> Option<Vec<f64>> {
    let is_alone = model.constraints.is_empty() && model.extended().is_none() && !model.is_simultaneous();
    let counts = given.counts.filter(|_| is_alone)?;
    let is_drawn =
        |kinds: &[Censoring]| (0..kinds.len()).any(|c| kinds[c] == Censoring::Exact && !model.is_discrete(c));
    let tables = data.groups.iter().zip(&data.layout.groups).filter(|(_, kinds)| is_drawn(kinds));
    let drawn: f64 = tables.flat_map(|(table, _)| table.weights.iter()).sum();
    let enough =
        LIMITING_ROWS.max(ROWS_A_PARAMETER * model.parameters.len()).max(ROWS_A_COUNT * data.len()) as f64;
    (drawn > enough).then(|| counts.iter().map(|count| (count * enough / drawn).ceil()).collect())
}

/// Tests the fit at `values`. `censor` is as for [`ToySpec::like`].
pub fn goodness(
    fit_spec: FitSpec,
    (given, values): (&Observations, &[f64]),
    censor: Vec<Vec<f64>>,
    count: usize,
    seed: Seed,
    control: &Control,
) -> Result<Goodness> {
    let model = fit_spec.model.clone();
    let mut widest = 0;
    model.root.walk(&mut |part| {
        widest = widest.max(if let Part::Gaussian(gaussian) = part { gaussian.columns.len() } else { 0 });
    });
    if widest > MAX_CORRELATED {
        refuse!(
            Model,
            "goodness takes a MultivariateNormal of at most {MAX_CORRELATED} columns, and this one has {widest}"
        );
    }
    let data = &Dataset::new(&model, given)?;
    let reduced = reduced_counts(&model, given, data);
    let like = Observations {
        columns: given.columns.iter().copied().collect(),
        counts: reduced.as_deref().or(given.counts),
        ..*given
    };
    let design = ToySpec::like(&[(&model, &like)], values, censor, control)?;
    let (scorings, toy_rows) = (scorings(&design, given, data)?, design.rows);
    let mut panel = Panel::new(&model, &scorings);
    let mut all = panel.of_data((&model, &design.values), given, seed.child("data"), control)?;
    let checks = panel.checks(&model);
    let toys = Toys::new(design, vec![fit_spec], Report::Goodness(scorings), count, seed, control)?;
    control.run_each(&toys, |unit| all.extend(unit.figures))?;
    let (width, sets) = (checks.len(), all.len() / checks.len());
    if 2 * (sets - 1) < count {
        refuse!(Fit(NoConvergence), "no p-value: {} of {count} toys had no fit", count + 1 - sets);
    }
    let spreads = (0..width).filter(|&k| reduced.is_some() && matches!(checks[k].0, Check::Spread(_)));
    for k in spreads {
        // A mean square nears 1 as the root of the rows. The other statistics are scaled by that already.
        let narrowing = (toy_rows / data.size).sqrt();
        all[width + k..].iter_mut().step_by(width).for_each(|own| *own = 1.0 + (*own - 1.0) * narrowing);
    }
    let (mut tests, mut tails) = (Vec::new(), Vec::new());
    for (k, (check, name)) in checks.into_iter().enumerate() {
        // What the fit has itself set differs only by the fit's tolerance.
        let (signs, tie) = match check {
            Check::Spread(_) => (&[1.0, -1.0][..], 1e-3 / data.size.max(1.0).sqrt()),
            Check::Total | Check::Constraints => (&[1.0][..], 1e-6),
            _ => (&[1.0][..], 1e-9),
        };
        let tail = |sign: &f64| Tail::new(all[k..].iter().step_by(width).map(|x| sign * x).collect(), tie);
        let own: Vec<Tail> = signs.iter().map(tail).collect();
        let least = own.iter().map(|tail| tail.reached[0]).min().unwrap_or(sets);
        tests.push((name, all[k], (signs.len() * least).min(sets) as f64 / sets as f64));
        tails.extend(own);
    }
    let least = tails.iter().map(|tail| tail.log_ranks[0]).fold(f64::INFINITY, f64::min);
    let extrapolated = (tails.len() as f64 * pxfm::f_exp(least) / sets as f64).min(1.0);
    Ok(Goodness { tests, pvalue: as_extreme(&tails) as f64 / sets as f64, toys: sets - 1, extrapolated })
}
