//! Goodness of fit, calibrated by refitted toys.

use super::scores::Examiner;
use super::toys::Report;
use super::{Design, Recipe, Toys};
use crate::error::Result;
use crate::model::{Dataset, Kind};
use crate::parallel::Control;
use crate::random::Seed;
use crate::refuse;

pub struct Goodness {
    /// For each modelled column, and then for dependence if there is anything to depend on.
    pub statistics: Vec<f64>,
    pub pvalues: Vec<f64>,
    /// For the least of the p-values, allowing for their number.
    pub pvalue: f64,
    pub toys: usize,
}

/// `data` must have no counts: rows that are counted must be repeated.
pub fn goodness(
    design: Design,
    recipe: Recipe,
    data: &Dataset,
    count: usize,
    seed: Seed,
    control: &Control,
) -> Result<Goodness> {
    let model = &design.truth;
    if data.layout.weighted && data.layout.groups.iter().flatten().any(|&kind| kind == Kind::Exact) {
        refuse!(Model, "goodness takes histograms or rows, not both at once; fit and test them apart");
    }
    let statistics = Examiner::default().alone(model, &design.values, data, seed.child("data"), control)?;
    let mut all = statistics.clone();
    control.run_each(&Toys::new(design, vec![recipe], Report::Goodness, count, seed, control)?, |unit| {
        all.extend(unit.figures)
    })?;
    let (width, sets) = (statistics.len(), all.len() / statistics.len());
    if 2 * (sets - 1) < count {
        refuse!(Fit(NoConvergence), "no p-value: {} of {count} toys had no fit", count + 1 - sets);
    }
    // The data count as one more toy.
    let share = |count: usize| count as f64 / sets as f64;
    let of = |k: usize| all[k..].iter().step_by(width).copied();
    let reaches = |other: f64, own: f64| !(other < own - 1e-9);
    let pvalues: Vec<f64> =
        (0..width).map(|k| share(of(k).filter(|&other| reaches(other, all[k])).count())).collect();
    let mut pvalue = pvalues[0];
    // Each set's least p-value is the statistic for the whole.
    if width > 1 {
        let mut least = vec![sets; sets];
        for k in 0..width {
            let (mut order, mut reached): (Vec<(f64, usize)>, _) = (of(k).zip(0..).collect(), 0);
            order.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
            for &(own, set) in &order {
                reached += order[reached..].iter().take_while(|other| reaches(other.0, own)).count();
                least[set] = least[set].min(reached);
            }
        }
        pvalue = share(least.iter().filter(|&&other| other <= least[0]).count());
    }
    Ok(Goodness { statistics, pvalues, pvalue, toys: sets - 1 })
}
