//! The starts that put one of a curve's peaks or waves where the residuals show one.

use super::residuals::{Residuals, Sign, residuals_at};
use super::scan::{Scanner, rising};
use crate::error::Result;
use crate::fit::tolerances::CLOSE;
use crate::math::moments::extremes;
use crate::model::Motif;

/// The places tried for a feature: so many peaks and so many dips, or so many frequencies.
const TRIES: usize = 6;
/// The strongest peaks, or dips, that are tried two at a time for twins.
const PAIRED: usize = 3;
/// How far the centre of a lopsided peak may lie from the middle of the stretch that shows it, in spans.
const ASIDE: f64 = 0.6;
/// The drifts that are tried to either side, from the covariate's whole range down, and the ratio of each to the next.
const TILTS: i32 = 16;
const TILT_RATIO: f64 = 1.5;

/// Values of the parameters, with roughly the log-likelihood that they would add.
type Start = (f64, Vec<f64>);

impl Scanner<'_> {
    /// The `base` values with feature `k` at each of the likeliest places.
    pub fn sightings(&mut self, k: usize, base: &[f64]) -> Result<Vec<Vec<f64>>> {
        let mut starts = Vec::<Start>::new();
        for signs in self.signs(k, base)? {
            self.problem.control.check()?;
            let mut taken = Vec::<(Sign, Vec<f64>)>::new();
            for sign in signs {
                if taken.len() == TRIES
                    || taken.first().is_some_and(|(top, _)| sign.gain < 0.5 * top.gain - CLOSE)
                {
                    break;
                }
                taken.extend(self.placed(k, base, &sign)?.map(|values| (sign, values)));
            }
            starts.extend(self.twinned(k, &taken));
            for (sign, values) in taken {
                starts.extend(self.set_aside(k, &values, &sign));
                starts.push((sign.gain, values));
            }
        }
        starts.extend(self.tilted(k, base)?);
        starts.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(starts.into_iter().map(|(_, values)| values).collect())
    }

    /// The residuals along the covariate of feature `k`, of the rows that `is_counted`.
    fn residuals(&self, k: usize, base: &[f64], is_counted: impl Fn(usize) -> bool) -> Result<Residuals> {
        let feature = self.placers[k].feature;
        let order: Vec<usize> =
            self.orders[feature.column].iter().copied().filter(|&row| is_counted(row)).collect();
        residuals_at(self.problem, feature, base, self.table, (&self.table.columns[feature.column], &order))
    }

    /// What the residuals show of a feature, in lists that each get their tries, since bounds may rule one out.
    fn signs(&mut self, k: usize, base: &[f64]) -> Result<Vec<Vec<Sign>>> {
        let placer = &self.placers[k];
        let whole = Sign::covering(placer.ends);
        Ok(match placer.feature.motif {
            Motif::Peak if placer.is_movable() => {
                let (dips, peaks) = self.residuals(k, base, |_| true)?.peaks().partition(|sign| sign.is_dip);
                vec![peaks, dips]
            }
            Motif::Peak => {
                vec![(0..TRIES as i32).map(|k| Sign { span: whole.span / 4f64.powi(k), ..whole }).collect()]
            }
            // The periodogram is blind below a cycle or so.
            Motif::Wave => [self.waves(k, base)?, vec![vec![whole]]].concat(),
        })
    }

    fn waves(&mut self, k: usize, base: &[f64]) -> Result<Vec<Vec<Sign>>> {
        let (warp, band) = (self.placers[k].warp(base, self.table), self.placers[k].band(base));
        let placer = &self.placers[k];
        let (residuals, band) = match &warp {
            Some(warp) => {
                let along = (&warp.angles[..], &rising(&warp.angles)[..]);
                (residuals_at(self.problem, placer.feature, base, self.table, along)?, warp.band(band))
            }
            None => (self.residuals(k, base, |_| true)?, band),
        };
        self.problem.control.check()?;
        // A damped wave may be over early.
        let shares = if placer.is_damped() { &[1.0, 0.25, 0.06][..] } else { &[1.0] };
        let mut lists: Vec<_> =
            shares.iter().map(|&share| residuals.part([0.0, share]).waves(band)).collect();
        if placer.has_direction() {
            lists.push(lists[0].iter().map(|&sign| Sign { is_dip: true, ..sign }).collect());
        }
        if placer.is_chirped() {
            lists.push(residuals.chirps(band));
        }
        if let Some(warp) = warp {
            lists.iter_mut().flatten().for_each(|sign| *sign = warp.undo(*sign));
        }
        Ok(lists)
    }

    /// The `base` values with feature `k` at `sign`. A spot is also moved across, to where those rows show it.
    fn placed(&mut self, k: usize, base: &[f64], sign: &Sign) -> Result<Option<Vec<f64>>> {
        let Some(j) = self.placers.iter().position(|other| other.crosses(&self.placers[k])) else {
            return Ok(self.placers[k].placed(base, sign));
        };
        let [along, across] = [k, j].map(|k| self.placers[k].feature.column);
        let is_inside = |row: usize| (self.table.columns[along][row] - sign.centre).abs() <= 0.5 * sign.span;
        let crossing = self.residuals(j, base, is_inside)?.peaks().find(|other| other.is_dip == sign.is_dip);
        let Some(crossing) = crossing else { return Ok(self.placers[k].placed(base, sign)) };
        self.placers[k].look_at(across, crossing.centre);
        self.placers[j].look_at(along, sign.centre);
        // Each width can be seen only once the other centre is right.
        let mut turns = [(j, &crossing), (k, sign), (j, &crossing)].into_iter();
        let spot = turns.try_fold(base.to_vec(), |values, (k, sign)| self.placers[k].placed(&values, sign));
        Ok(spot.or_else(|| self.placers[k].placed(base, sign)))
    }

    /// Starts with peak `k` on one of the places that were `taken`, and its twin, if it has one, on another.
    fn twinned(&mut self, k: usize, taken: &[(Sign, Vec<f64>)]) -> Vec<Start> {
        let is_twin = |&j: &usize| j != k && self.placers[j].is_twin_of(&self.placers[k]);
        let Some(j) = (0..self.placers.len()).find(is_twin) else { return Vec::new() };
        let [own, twin] = self.placers.get_disjoint_mut([k, j]).expect("they are two features");
        let (strongest, mut starts) = (&taken[..taken.len().min(PAIRED)], Vec::new());
        for (sign, values) in strongest {
            for (other, _) in strongest.iter().filter(|(other, _)| other.centre != sign.centre) {
                let both = own.placed_with(twin, values, [sign.centre, other.centre]);
                starts.extend(both.map(|values| (sign.gain + other.gain, values)));
            }
        }
        starts
    }

    /// Starts for a peak that drifts with another covariate, from the tilts at which it stands out most.
    fn tilted(&mut self, k: usize, base: &[f64]) -> Result<Vec<Start>> {
        let placer = &mut self.placers[k];
        let Some(column) = placer.drifting_column() else { return Ok(Vec::new()) };
        let (x, other) = (&self.table.columns[placer.feature.column], &self.table.columns[column]);
        let ([low, high], range) = (extremes(other), placer.ends[1] - placer.ends[0]);
        let drifts = (0..TILTS).flat_map(|k| [-range, range].map(|whole| whole / TILT_RATIO.powi(k)));
        let mut found = Vec::new();
        for drift in drifts.filter(|_| low < high) {
            let share = |row: usize| (other[row] - low) / (high - low) - 0.5;
            let along: Vec<f64> = (0..self.table.len).map(|row| x[row] - drift * share(row)).collect();
            let residuals =
                residuals_at(self.problem, placer.feature, base, self.table, (&along, &rising(&along)))?;
            found.extend(residuals.peaks().next().map(|sign| (sign, drift)));
        }
        found.sort_by(|a, b| b.0.gain.total_cmp(&a.0.gain));
        let start = |(sign, drift): (Sign, f64)| {
            let points = [[sign.centre - 0.5 * drift, low], [sign.centre + 0.5 * drift, high]];
            let upright = placer.placed(base, &sign)?;
            Some((sign.gain, placer.placed_through(&upright, column, points)?))
        };
        Ok(found.into_iter().filter_map(start).take(TRIES).collect())
    }

    /// Starts to either side of where peak `k` was `placed`, if its top is not at its centre.
    fn set_aside(&mut self, k: usize, placed: &[f64], sign: &Sign) -> Vec<Start> {
        let placer = &mut self.placers[k];
        if !placer.is_lopsided(placed, sign) {
            return Vec::new();
        }
        let beside = [-ASIDE, ASIDE].map(|by| Sign { centre: sign.centre + by * sign.span, ..*sign });
        beside.iter().filter_map(|beside| Some((sign.gain, placer.placed(placed, beside)?))).collect()
    }
}
