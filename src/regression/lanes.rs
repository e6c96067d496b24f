//! Toys of a logistic or Poisson regression, eight side by side, which calibrate its tests and intervals.

use super::family::Family;
use super::problem::Regression;
use crate::error::Result;
use crate::inference::MAX_CALIBRATED;
use crate::math::linalg::packed;
use crate::math::simd::*;
use crate::model::Parameter;
use crate::optimize::LaneSet;
use crate::parallel::Control;
use crate::random::Seed;
use crate::simulate::{MAX_LANE_ROWS, Moved, Simulation, ToyLikelihood, ToySource};
use crate::{refuse, vectorized};

struct CountToys {
    family: Family,
    /// The design, row by row.
    entries: Vec<f64>,
    truth: Vec<f64>,
    /// Each row's linear predictor at the truth.
    predictors: Vec<f64>,
    /// Each row's mean and any trials, once for each lane.
    means: Vec<f64>,
    trials: Option<Vec<f64>>,
}

struct Drawn<'a> {
    of: &'a CountToys,
    counts: Vec<f64>,
}

impl Regression<'_> {
    /// Toys whose rows have these linear `predictors`, which the coefficients give at `truth`.
    pub(super) fn simulation(&self, predictors: Vec<f64>, truth: &[f64]) -> Result<Simulation<'static>> {
        let (rows, p) = (self.design.rows, self.design.width());
        if p > MAX_CALIBRATED || rows > MAX_LANE_ROWS {
            refuse!(Limit, "the limits are {MAX_CALIBRATED} coefficients and {MAX_LANE_ROWS} rows");
        }
        let in_lanes = |values: &[f64]| Vec::from_iter(values.iter().flat_map(|&value| [value; LANES]));
        let (mut entries, mut means) = (vec![0.0; rows * p], in_lanes(&predictors));
        self.design.for_each_entry(|row, j, x| entries[row * p + j] = x);
        self.family.to_means(&mut means);
        let trials = self.trials.as_deref().map(in_lanes);
        let parameter = Parameter::plain(String::new(), f64::NEG_INFINITY, f64::INFINITY);
        Ok(Simulation {
            source: Box::new(CountToys {
                family: self.family,
                entries,
                truth: truth.into(),
                predictors,
                means,
                trials,
            }),
            moved: (0..p)
                .map(|index| Moved { index, parameter: parameter.clone(), truth: truth[index] })
                .collect(),
            nanos: rows as f64 * (3.0 + (p * p) as f64 / 20.0),
            has_limits: false,
        })
    }
}

impl ToySource for CountToys {
    fn open(&self) -> Box<dyn ToyLikelihood + '_> {
        Box::new(Drawn { of: self, counts: self.means.clone() })
    }
}

impl ToyLikelihood for Drawn<'_> {
    fn draw(&mut self, seed: Seed, batch: usize, _: &Control) -> Result<LaneSet> {
        self.counts.copy_from_slice(&self.of.means);
        self.of.family.draw(&mut self.counts, self.of.trials.as_deref(), 1.0, &mut seed.stream(batch as u64));
        Ok(LaneSet::MAX)
    }

    fn evaluate(&mut self, x: &[Lanes], out: &mut [Lanes], _: &Control) -> Result<()> {
        let (CountToys { family, entries, truth, predictors, trials, .. }, p) = (self.of, x.len());
        out.fill([0.0; LANES]);
        vectorized!(simd => for (row, y) in self.counts.as_chunks::<LANES>().0.iter().enumerate() {
            let (own, mut eta) = (&entries[row * p..][..p], splat(simd, predictors[row]));
            for j in 0..p {
                eta += (load(simd, &x[j]) - truth[j]) * own[j];
            }
            let most = splat(simd, trials.as_ref().map_or(1.0, |trials| trials[row * LANES]));
            let local = family.local(eta, load(simd, y), most, trials.is_none());
            (load(simd, &out[0]) + local.half_deviance).store_array(&mut out[0]);
            for i in 0..p {
                (load(simd, &out[1 + i]) - local.score * own[i]).store_array(&mut out[1 + i]);
                let weighted = local.weight * own[i];
                for j in 0..=i {
                    let entry = &mut out[1 + p + packed(i, j)];
                    (load(simd, entry) + weighted * own[j]).store_array(entry);
                }
            }
        });
        Ok(())
    }
}
